#pragma once

#include <cstdint>

namespace stepgrad {

/// Memory for tensors and scratch space, aligned to 64 bytes. Freed blocks are kept for reuse, up
/// to a cap, because the page faults of fresh memory can cost as much as a training step.
class Block {
 public:
  Block() = default;
  explicit Block(int64_t bytes);
  Block(Block&& other) noexcept;
  Block& operator=(Block&& other) noexcept;
  ~Block();

  template <class T = void>
  T* get() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  int size_class_ = 0;
};

struct MemoryStats {
  int64_t bytes_in_use;
  int64_t bytes_cached;
  int64_t system_allocations;  ///< Since the process began.
};
/// What the allocator holds now, over all threads.
MemoryStats memory_stats();

/// Returns the cached blocks to the system.
void empty_cache();

}  // namespace stepgrad
