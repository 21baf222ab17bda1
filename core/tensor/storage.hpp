#pragma once

#include <atomic>

#include <memory>
#include <mutex>
#include <stepgrad/core/tensor/allocator.hpp>
#include <vector>

namespace stepgrad {

struct Codes;
struct Recipe;

/// The memory that a tensor and its views share. Its values may be deferred: made only when first
/// read, which is often never, because the next op can use the form they would be made from.
class Storage {
 public:
  /// Uninitialized memory.
  explicit Storage(int64_t bytes);
  /// Foreign memory, kept alive by `owner`.
  Storage(void* data, int64_t bytes, std::shared_ptr<void> owner);
  /// Floats that `recipe` makes on the first read. `codes`, if not null, hold the same values.
  Storage(int64_t bytes, std::shared_ptr<const Recipe> recipe, std::shared_ptr<const Codes> codes);

  const void* read();
  /// Counts as a change: it raises the version and drops the codes.
  void* write();
  /// Hands the memory to code that may write to it at any time, so it is foreign from now on.
  void lend();

  /// Has `reader`, whose recipe reads this storage, made before this storage changes. Foreign
  /// memory can change unseen, so there the reader is made now.
  void add_reader(const std::shared_ptr<Storage>& reader);

  int64_t bytes() const { return bytes_; }
  bool is_foreign() const { return foreign_; }
  int64_t version() const { return version_; }
  const Codes* codes() const { return codes_.get(); }
  /// Null once the values exist.
  std::shared_ptr<const Recipe> recipe();
  /// The recipe, if it is `compact` and the values have not changed; even once they exist.
  std::shared_ptr<const Recipe> compact_recipe() const { return compact_recipe_; }

 private:
  void prepare_for_change();

  int64_t bytes_;
  Block block_;
  std::atomic<void*> data_ = nullptr;
  std::atomic<int64_t> version_ = 0;
  bool foreign_ = false;
  std::shared_ptr<void> owner_;
  std::shared_ptr<const Recipe> recipe_, compact_recipe_;
  std::shared_ptr<const Codes> codes_;
  std::vector<std::weak_ptr<Storage>> readers_;
  std::mutex mutex_;  // Threads may read one tensor at once, and reading may fill it.
};

}  // namespace stepgrad
