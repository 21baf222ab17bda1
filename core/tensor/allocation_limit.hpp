#pragma once

#include <cstdint>

namespace stepgrad {

/// While it lives, this thread's tensors may take only so much new memory from the system, and
/// one more throws. It is for building what a file describes, where the sizes are not yet known.
class AllocationLimit {
 public:
  [[nodiscard]] explicit AllocationLimit(int64_t bytes);
  AllocationLimit(const AllocationLimit&) = delete;
  AllocationLimit& operator=(const AllocationLimit&) = delete;
  ~AllocationLimit();

  /// The allocator calls this first.
  static void count(int64_t bytes);

 private:
  int64_t limit_, taken_ = 0;
  AllocationLimit* outer_;
};

}  // namespace stepgrad
