#include <algorithm>
#include <cmath>
#include <stepgrad/core.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/losses/distillation.hpp>
#include <stepgrad/nn/losses/elementwise.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/precision/sensitivity.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

namespace stepgrad::quant {

double squared_error(const Tensor& output, const Tensor& reference) {
  return nn::mse_loss(output, reference).item();
}

double divergence(const Tensor& output, const Tensor& reference) {
  // In float32 the rounding error would hide the effect of an 8-bit layer.
  const auto rows = [](const Tensor& x) { return x.to(float64).reshape({-1, x.size(-1)}); };
  return nn::distillation_loss(rows(output), rows(reference), {}, {.temperature = 1}).item();
}

std::vector<Sensitivity> sensitivity(nn::Module& model, const Batches& batches,
                                     const SensitivityOptions& options) {
  const Preparation& preparation = Preparation::of(model, "sensitivity");
  STEPGRAD_CHECK(options.damage, ValueError, "sensitivity: damage must not be empty");
  const Unobserved unobserved;
  const nn::EvalScope eval(model);
  run_stepwise(model);
  Cleanup cleanup;
  std::vector<Sensitivity> found;
  for (const Quantized& entry : preparation.tensors) {
    if (!entry.quantizer->fake_quant_enabled()) continue;
    cleanup.add([&entry] { entry.quantizer->enable_fake_quant(); });
    entry.quantizer->enable_fake_quant(options.leave_one_out);
    if (options.activations || entry.is_weight()) found.push_back({entry, 0, 0});
  }

  double examples = 0;
  batches.for_each("sensitivity", [&](const Example& inputs) {
    const Tensor reference = model.call(inputs);
    const Tensor predictions = argmax(reference, -1);
    const auto count = static_cast<double>(inputs[0].size(0));
    examples += count;
    for (Sensitivity& one : found) {
      one.quantized.quantizer->enable_fake_quant(!options.leave_one_out);
      const Tensor output = model.call(inputs);
      one.quantized.quantizer->enable_fake_quant(options.leave_one_out);
      const double damage = options.damage(output, reference);
      STEPGRAD_CHECK(std::isfinite(damage), ValueError,
                     "sensitivity: got a damage of {} for {}, expected a finite one; check the "
                     "data and the model's output",
                     damage, one.quantized.path);
      one.damage += count * damage;
      one.changed += count * mean((argmax(output, -1) != predictions).to(float64)).item();
    }
  });
  for (Sensitivity& one : found) {
    one.damage /= examples;
    one.changed /= examples;
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const Sensitivity& a, const Sensitivity& b) { return a.damage > b.damage; });
  return found;
}

std::string to_string(const std::vector<Sensitivity>& sensitivities) {
  size_t width = std::string("quantizer").size();
  for (const Sensitivity& one : sensitivities) width = std::max(width, one.quantized.path.size());
  std::string table = fmt::format("{:{}}  bits     damage  changed\n", "quantizer", width);
  for (const Sensitivity& one : sensitivities) {
    table += fmt::format("{:{}}  {:4.3g}  {:9.3e}  {:6.2f}%\n", one.quantized.path, width,
                         one.quantized.quantizer->bits(), one.damage, 100 * one.changed);
  }
  return table;
}

}  // namespace stepgrad::quant
