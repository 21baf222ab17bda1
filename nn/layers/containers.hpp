#pragma once

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

/// Modules in a row, named "0", "1" and so on, for a `forward` that loops over them.
class ModuleList : public Module {
 public:
  /// Adds a module at the end, named by its position or by `name`.
  void append(Child<Module> module);
  void append(const std::string& name, Child<Module> module);
  /// Also takes it out of the row. The others keep their names.
  void unregister_module(const std::string& name) override;

  int64_t size() const { return static_cast<int64_t>(modules_.size()); }
  /// A negative index counts from the end. `list[0].as<nn::Linear>()` gives the layer's own type.
  const Child<Module>& operator[](int64_t index) const;
  auto begin() const { return modules_.begin(); }
  auto end() const { return modules_.end(); }

 private:
  std::vector<Child<Module>> modules_;  // Children registered in other ways are not in the row.
  std::vector<std::string> names_;
};

/// Feeds each module's output to the next.
struct Sequential : ModuleList {
 protected:
  Tensor forward(const Tensor& x) override;
};

/// Takes new modules, moved ones, and `Child` handles, which it shares. The compiler chooses the
/// order in which arguments are made, and so draw their weights; `append` leaves it no choice.
template <class... Modules>
Sequential sequential(Modules&&... modules) {
  Sequential model;
  (model.append(std::forward<Modules>(modules)), ...);
  return model;
}

}  // namespace stepgrad::nn
