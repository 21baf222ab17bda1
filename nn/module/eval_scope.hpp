#pragma once

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

/// While it lives, a model is in evaluation mode. Each module then gets back the mode it had.
class EvalScope {
 public:
  [[nodiscard]] explicit EvalScope(Module& model) {
    for (const auto& [path, module] : model.named_modules())
      modes_.emplace_back(module, module->is_training());
    model.eval();
  }
  EvalScope(const EvalScope&) = delete;
  EvalScope& operator=(const EvalScope&) = delete;
  ~EvalScope() {
    for (const auto& [module, training] : modes_) module->train(training);  // Parents come first.
  }

 private:
  std::vector<std::pair<Module*, bool>> modes_;
};

}  // namespace stepgrad::nn
