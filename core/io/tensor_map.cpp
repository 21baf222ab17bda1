#include <stepgrad/core/io/tensor_map.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {

TensorMap::TensorMap(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) set(name, tensor);
}

void TensorMap::set(const std::string& name, Tensor tensor) {
  STEPGRAD_CHECK(tensor.defined(), ValueError, "got an undefined tensor for '{}'", name);
  const auto [position, is_new] = positions_.try_emplace(name, entries_.size());
  if (is_new) entries_.emplace_back(name, Tensor());
  entries_[position->second].second = std::move(tensor);
}

void TensorMap::merge(const TensorMap& other, const std::string& prefix) {
  for (size_t i = 0, count = other.size(); i < count; ++i)
    set(prefix + other.entries_[i].first, other.entries_[i].second);
}

void TensorMap::erase(const std::string& name) {
  const auto erased = positions_.extract(name);
  if (!erased) return;
  entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(erased.mapped()));
  for (size_t i = erased.mapped(); i < entries_.size(); ++i) positions_[entries_[i].first] = i;
}

const Tensor& TensorMap::at(const std::string& name) const {
  const auto position = positions_.find(name);
  STEPGRAD_CHECK(position != positions_.end(), ValueError, "there is no tensor named '{}'", name);
  return entries_[position->second].second;
}

TensorMap TensorMap::under(const std::string& prefix) const {
  TensorMap part;
  for (const auto& [name, tensor] : entries_) {
    if (name.starts_with(prefix)) part.set(name.substr(prefix.size()), tensor);
  }
  return part;
}

}  // namespace stepgrad
