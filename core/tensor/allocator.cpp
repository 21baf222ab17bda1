#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <list>
#include <mutex>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/support/recycling.hpp>
#include <stepgrad/core/tensor/allocation_limit.hpp>
#include <stepgrad/core/tensor/allocator.hpp>
#include <utility>
#include <vector>

namespace stepgrad {
namespace {

constexpr int64_t cache_cap = int64_t{512} << 20;
constexpr int64_t thread_cache_cap = int64_t{8} << 20;
constexpr int64_t largest_thread_block = int64_t{320} << 10;
constexpr int64_t alignment = 64;
constexpr int64_t huge_page = int64_t{2} << 20;

// Sixteen sizes for each power of two, so a block wastes less than a sixteenth of itself.
constexpr int64_t class_bytes(int size_class) {
  return (int64_t{16} + size_class % 16) << (size_class / 16);
}
int class_of(int64_t bytes) {
  const auto below = static_cast<uint64_t>(round_up(std::max(bytes, alignment), alignment) - 1);
  const int shift = static_cast<int>(std::bit_width(below)) - 5;
  return 16 * shift + static_cast<int>(below >> shift) - 15;
}

struct Cache {
  std::mutex mutex;
  std::array<std::vector<void*>, 1024> free_blocks;
  MemoryStats stats{};
  bool has_thread = false;

  void* take(int size_class) {
    auto& blocks = free_blocks[size_class];
    if (blocks.empty()) return nullptr;
    void* block = blocks.back();  // The most recently freed is the likeliest to be in the caches.
    blocks.pop_back();
    stats.bytes_cached -= class_bytes(size_class);
    return block;
  }

  void put(int size_class, void* block) {
    free_blocks[size_class].push_back(block);
    stats.bytes_cached += class_bytes(size_class);
  }

  void release_all() {
    for (auto& blocks : free_blocks) {
      for (void* block : blocks) std::free(block);
      blocks.clear();
    }
    stats.bytes_cached = 0;
  }
};

/// The first cache is shared. Each thread has one more for small blocks, because scratch memory
/// that another core wrote last has to be fetched from that core.
struct Caches {
  std::mutex mutex;
  std::list<Cache> all = std::list<Cache>(1);
  Cache& shared = all.front();
};

// Never destroyed: tensors with static lifetime may be freed after it would be.
Caches& caches() {
  static auto* const instance = new Caches;
  return *instance;
}

Cache& shared_cache() { return caches().shared; }

thread_local Cache* thread_cache = nullptr;

/// When its thread ends, a cache passes to the next new thread.
struct Tenancy {
  Tenancy() {
    const std::lock_guard lock(caches().mutex);
    auto& all = caches().all;
    const auto vacant = std::find_if(std::next(all.begin()), all.end(),
                                     [](const Cache& cache) { return !cache.has_thread; });
    thread_cache = vacant != all.end() ? &*vacant : &all.emplace_back();
    thread_cache->has_thread = true;
  }
  Tenancy(const Tenancy&) = delete;
  Tenancy& operator=(const Tenancy&) = delete;
  ~Tenancy() {
    const std::lock_guard lock(caches().mutex);
    thread_cache->has_thread = false;
  }
};

Cache& own_cache() {
  if (thread_cache == nullptr) {
    thread_local const Tenancy tenancy;
  }
  return *thread_cache;
}

void* allocate(int64_t bytes) {
  AllocationLimit::count(bytes);
  void* data = nullptr;
  const int status = posix_memalign(&data, bytes >= huge_page ? huge_page : alignment, bytes);
  STEPGRAD_CHECK(status == 0, Error, "out of memory: could not get {} bytes; use smaller tensors",
                 bytes);
#ifdef MADV_HUGEPAGE
  if (bytes >= huge_page) madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return data;
}

}  // namespace

Block::Block(int64_t bytes) : size_class_(class_of(bytes)) {
  const int64_t size = class_bytes(size_class_);
  Cache& own = own_cache();
  const std::lock_guard lock(own.mutex);
  data_ = own.take(size_class_);
  if (data_ == nullptr) {
    const std::lock_guard shared_lock(shared_cache().mutex);
    data_ = shared_cache().take(size_class_);
  }
  if (data_ == nullptr) {
    data_ = allocate(recycles_memory ? size : bytes);
    ++own.stats.system_allocations;
  }
  own.stats.bytes_in_use += size;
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
  Cache& own = own_cache();
  const std::lock_guard lock(own.mutex);
  own.stats.bytes_in_use -= size;
  if (!recycles_memory || size > cache_cap) {
    std::free(data_);
  } else if (size <= largest_thread_block && own.stats.bytes_cached + size <= thread_cache_cap) {
    own.put(size_class_, data_);
  } else {
    Cache& shared = shared_cache();
    const std::lock_guard shared_lock(shared.mutex);
    // Starting afresh drops the sizes that are no longer asked for.
    if (shared.stats.bytes_cached + size > cache_cap) shared.release_all();
    shared.put(size_class_, data_);
  }
}

MemoryStats memory_stats() {
  MemoryStats total{};
  const std::lock_guard list_lock(caches().mutex);
  for (Cache& cache : caches().all) {
    const std::lock_guard lock(cache.mutex);
    total.bytes_in_use += cache.stats.bytes_in_use;
    total.bytes_cached += cache.stats.bytes_cached;
    total.system_allocations += cache.stats.system_allocations;
  }
  return total;
}

void empty_cache() {
  const std::lock_guard list_lock(caches().mutex);
  for (Cache& cache : caches().all) {
    const std::lock_guard lock(cache.mutex);
    cache.release_all();
  }
}

}  // namespace stepgrad
