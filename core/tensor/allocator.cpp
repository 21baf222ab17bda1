#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/allocator.hpp>
#include <utility>
#include <vector>

#ifndef __has_feature
#define __has_feature(feature) 0  // NOLINT(bugprone-reserved-identifier): Clang's own macro.
#endif

namespace stepgrad {
namespace {

// AddressSanitizer can only check memory that is sized exactly and really freed.
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
constexpr bool caching = false;
#else
constexpr bool caching = true;
#endif
constexpr int64_t cache_cap = int64_t{512} << 20;
constexpr int64_t alignment = 64;

// Four sizes for each power of two, so a block wastes less than a quarter of itself.
constexpr int64_t class_bytes(int size_class) {
  return (int64_t{4} + size_class % 4) << (size_class / 4);
}
int class_of(int64_t bytes) {
  const auto below = static_cast<uint64_t>(std::max(bytes, alignment) - 1);
  const int shift = static_cast<int>(std::bit_width(below)) - 3;
  return 4 * shift + static_cast<int>(below >> shift) - 3;
}

struct Cache {
  std::mutex mutex;
  std::array<std::vector<void*>, 256> free_blocks;
  MemoryStats stats{};

  void release_all() {
    for (auto& blocks : free_blocks) {
      for (void* block : blocks) std::free(block);
      blocks.clear();
    }
    stats.bytes_cached = 0;
  }
};

// Never destroyed: tensors with static lifetime may be freed after it would be.
Cache& cache() {
  static auto* const instance = new Cache;
  return *instance;
}

}  // namespace

Block::Block(int64_t bytes) : size_class_(class_of(bytes)) {
  const int64_t size = class_bytes(size_class_);
  Cache& shared = cache();
  const std::lock_guard lock(shared.mutex);
  if (auto& blocks = shared.free_blocks[size_class_]; !blocks.empty()) {
    data_ = blocks.back();  // The most recently freed block is the likeliest to be in the caches.
    blocks.pop_back();
    shared.stats.bytes_cached -= size;
  } else {
    const int status = posix_memalign(&data_, alignment, caching ? size : bytes);
    STEPGRAD_CHECK(status == 0, Error, "out of memory: could not get {} bytes; use smaller tensors",
                   bytes);
    ++shared.stats.system_allocations;
  }
  shared.stats.bytes_in_use += size;
}

Block::Block(Block&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_class_(other.size_class_) {}

Block& Block::operator=(Block&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_class_, other.size_class_);
  return *this;
}

Block::~Block() {
  if (data_ == nullptr) return;
  const int64_t size = class_bytes(size_class_);
  Cache& shared = cache();
  const std::lock_guard lock(shared.mutex);
  shared.stats.bytes_in_use -= size;
  if (!caching || size > cache_cap) {
    std::free(data_);
    return;
  }
  // Starting afresh drops the sizes that are no longer asked for.
  if (shared.stats.bytes_cached + size > cache_cap) shared.release_all();
  shared.free_blocks[size_class_].push_back(data_);
  shared.stats.bytes_cached += size;
}

MemoryStats memory_stats() {
  const std::lock_guard lock(cache().mutex);
  return cache().stats;
}

void empty_cache() {
  const std::lock_guard lock(cache().mutex);
  cache().release_all();
}

}  // namespace stepgrad
