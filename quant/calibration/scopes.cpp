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

std::function<void()> state_restorer(const nn::Module& module) {
  struct Kept {
    std::shared_ptr<nn::Slot> slot;
    Tensor master, values;
  };
  const Unobserved unobserved;
  std::vector<Kept> kept;
  const auto keep = [&](const auto& handles) {
    for (const auto& [name, handle] : handles) {
      const Tensor& master = handle.master();
      kept.push_back({handle.slot(), master, master.defined() ? master.clone() : master});
    }
  };
  module.walk([&](const std::string& /*path*/, const nn::Module& part) {
    keep(part.own_parameters());
    keep(part.own_buffers());
  });
  return [kept = std::move(kept)] {
    const Unobserved unobserved;
    for (const auto& [slot, master, values] : kept)
      slot->master = master.defined() ? master.copy_(values) : master;
  };
}

}  // namespace stepgrad::quant
