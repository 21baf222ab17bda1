#include <stepgrad/core/tensor/deferred.hpp>
#include <utility>

namespace stepgrad {

Storage::Storage(int64_t bytes) : bytes_(bytes), block_(bytes), data_(block_.get()) {}

Storage::Storage(void* data, int64_t bytes, std::shared_ptr<void> owner)
    : bytes_(bytes), data_(data), foreign_(true), owner_(std::move(owner)) {}

Storage::Storage(int64_t bytes, std::shared_ptr<const Recipe> recipe,
                 std::shared_ptr<const Codes> codes)
    : bytes_(bytes),
      recipe_(std::move(recipe)),
      compact_recipe_(recipe_->compact ? recipe_ : nullptr),
      codes_(std::move(codes)) {}

const void* Storage::read() {
  if (const void* data = data_.load(std::memory_order_acquire)) return data;
  const std::lock_guard lock(mutex_);
  if (recipe_) {
    block_ = Block(bytes_);
    make_all(*recipe_, block_.get<float>(), bytes_ / element_size(float32));
    recipe_ = nullptr;
    data_.store(block_.get(), std::memory_order_release);
  }
  return data_;
}

std::shared_ptr<const Recipe> Storage::recipe() {
  if (data_.load(std::memory_order_acquire) != nullptr) return nullptr;
  const std::lock_guard lock(mutex_);
  return recipe_;
}

void Storage::prepare_for_change() {
  read();
  if (!readers_.empty()) {
    for (const auto& weak : readers_) {
      if (const auto reader = weak.lock()) reader->read();
    }
    readers_.clear();
  }
  if (codes_) codes_.reset();
  if (compact_recipe_) compact_recipe_.reset();
}

void* Storage::write() {
  prepare_for_change();
  version_.fetch_add(1, std::memory_order_relaxed);
  return data_;
}

void Storage::lend() {
  prepare_for_change();
  foreign_ = true;
}

void Storage::add_reader(const std::shared_ptr<Storage>& reader) {
  if (foreign_) {
    reader->read();
    return;
  }
  const std::lock_guard lock(mutex_);
  if (readers_.size() == readers_.capacity()) {
    std::erase_if(readers_, [](const auto& weak) { return weak.expired(); });
  }
  readers_.push_back(reader);
}

}  // namespace stepgrad
