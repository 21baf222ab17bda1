#include <map>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/prepare/penalty.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

namespace stepgrad::quant {

Tensor penalty(nn::Module& model) {
  const nn::Named<nn::Module*> modules = model.named_modules();
  std::map<const Quantizer*, Tensor> weights;
  for (const auto& [path, module] : modules) {
    const auto* preparation = dynamic_cast<const Preparation*>(module);
    if (preparation == nullptr) continue;
    for (const Quantized& entry : preparation->tensors)
      weights[entry.quantizer.get()] = entry.weight.master();
  }
  Tensor total = scalar_tensor(0.0);
  for (const auto& [path, module] : modules) {
    const auto* quantizer = dynamic_cast<const Quantizer*>(module);
    if (quantizer == nullptr || !quantizer->fake_quant_enabled()) continue;
    const Tensor term = quantizer->penalty(weights[quantizer]);
    if (!term.defined()) continue;
    STEPGRAD_CHECK(term.numel() == 1, ValueError,
                   "penalty: {} gave a term of shape {}, expected one number; sum it", path,
                   to_string(term.shape()));
    total = total + term.reshape({});
  }
  return total;
}

void set_progress(nn::Module& model, double progress) {
  STEPGRAD_CHECK(progress >= 0 && progress <= 1, ValueError,
                 "set_progress: got {}, expected the share of training that is done, from 0 to 1",
                 progress);
  for (const auto& [path, quantizer] : named_quantizers(model)) quantizer->set_progress(progress);
}

}  // namespace stepgrad::quant
