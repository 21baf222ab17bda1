#pragma once

#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/allocator.hpp>

namespace stepgrad {

/// Room for the parts of a sum that threads share. They are added in order, so the total does not
/// depend on which thread made which.
template <class T>
class PartialSums {
 public:
  /// The first part is made in the place of the total.
  PartialSums(T* total, int64_t size, int64_t parts)
      : total_(total),
        size_(size),
        parts_(parts),
        others_((parts - 1) * size * int64_t{sizeof(T)}) {}

  T* part(int64_t index) const {
    return index == 0 ? total_ : others_.get<T>() + (index - 1) * size_;
  }

  void add_up() const {
    if (parts_ == 1) return;
    parallel_for(size_, parts_, [&](int64_t begin, int64_t end) {
      for (int64_t index = 1; index < parts_; ++index) {
        T* __restrict total = total_;
        const T* __restrict values = part(index);
        for (int64_t i = begin; i < end; ++i) total[i] += values[i];
      }
    });
  }

 private:
  T* total_;
  int64_t size_, parts_;
  Block others_;
};

}  // namespace stepgrad
