#pragma once

#include <map>
#include <stepgrad/core/tensor/tensor.hpp>
#include <string>

namespace stepgrad {

/// Tensors by name, in the order they were added: `for (const auto& [name, tensor] : map)`.
class TensorMap {
 public:
  using Entry = std::pair<std::string, Tensor>;
  TensorMap() = default;
  TensorMap(std::initializer_list<Entry> entries);

  /// Adds a tensor, or replaces the one of that name.
  void set(const std::string& name, Tensor tensor);
  /// Adds all of `other`, with `prefix` before each name.
  void merge(const TensorMap& other, const std::string& prefix = "");
  void erase(const std::string& name);

  bool contains(const std::string& name) const { return positions_.count(name) != 0; }
  /// Throws if there is none.
  const Tensor& at(const std::string& name) const;
  /// Those whose names begin with `prefix`, under the rest of their names.
  TensorMap under(const std::string& prefix) const;

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t> positions_;
};

}  // namespace stepgrad
