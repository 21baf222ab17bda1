#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <stepgrad/core/tensor/allocator.hpp>
#include <vector>

namespace stepgrad {

struct Codes;

/// The memory that a tensor and its views share. Its values may be deferred: made only when first
/// read, which is often never, because the next op can use the form they would be made from.
class Storage {
 public:
  using Fill = std::function<void(void* destination)>;

  /// Uninitialized memory.
  explicit Storage(int64_t bytes);
  /// Foreign memory, kept alive by `owner`.
  Storage(void* data, int64_t bytes, std::shared_ptr<void> owner);
  /// Memory that `fill` writes on the first read. `codes`, if given, hold the same values.
  Storage(int64_t bytes, Fill fill, std::shared_ptr<const Codes> codes = nullptr);

  const void* read();
  /// Counts as a change: it raises the version and drops the codes.
  void* write();
  /// Hands the memory to code that may write to it at any time, so it is foreign from now on.
  void lend();

  /// Has `reader`, whose fill reads this storage, filled before this storage changes. Foreign
  /// memory can change unseen, so there it fills the reader now and returns false.
  bool add_reader(const std::shared_ptr<Storage>& reader);

  int64_t bytes() const { return bytes_; }
  bool is_foreign() const { return foreign_; }
  int64_t version() const { return version_; }
  const Codes* codes() const { return codes_.get(); }

 private:
  void prepare_for_change();

  int64_t bytes_;
  Block block_;
  std::atomic<void*> data_ = nullptr;
  std::atomic<int64_t> version_ = 0;
  bool foreign_ = false;
  std::shared_ptr<void> owner_;
  Fill fill_;
  std::shared_ptr<const Codes> codes_;
  std::vector<std::weak_ptr<Storage>> readers_;
  std::mutex mutex_;  // Threads may read one tensor at once, and reading may fill it.
};

}  // namespace stepgrad
