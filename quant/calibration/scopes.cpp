#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

namespace stepgrad::quant {

Cleanup::~Cleanup() {
  for (; !actions_.empty(); actions_.pop_back()) actions_.back()();
}

void Cleanup::add(const nn::HookHandle& hook) {
  add([hook] { hook.remove(); });
}

void run_stepwise(nn::Module& model) {
  for (const auto& [path, module] : model.named_modules()) {
    if (dynamic_cast<Preparation*>(module) != nullptr) module->train();
  }
}

nn::StateDict copy_of_state(const nn::Module& module) {
  const Unobserved unobserved;
  nn::StateDict copy;
  for (const auto& [name, tensor] : nn::state_dict(module)) copy.set(name, tensor.clone());
  return copy;
}

}  // namespace stepgrad::quant
