#include <algorithm>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/containers.hpp>

namespace stepgrad::nn {

void ModuleList::append(Child<Module> module) { append(std::to_string(size()), std::move(module)); }

void ModuleList::append(const std::string& name, Child<Module> module) {
  modules_.push_back(register_module(name, std::move(module)));
  names_.push_back(name);
}

void ModuleList::unregister_module(const std::string& name) {
  Module::unregister_module(name);
  const auto found = std::find(names_.begin(), names_.end(), name);
  if (found == names_.end()) return;
  modules_.erase(modules_.begin() + (found - names_.begin()));
  names_.erase(found);
}

const Child<Module>& ModuleList::operator[](int64_t index) const {
  STEPGRAD_CHECK(index >= -size() && index < size(), IndexError,
                 "{}: got index {}, and there are {} modules", type_name(), index, size());
  return modules_[index < 0 ? index + size() : index];
}

Tensor Sequential::forward(const Tensor& x) {
  Tensor value = x;
  for (const Child<Module>& module : *this) value = module(value);
  return value;
}

}  // namespace stepgrad::nn
