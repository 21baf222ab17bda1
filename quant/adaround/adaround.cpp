#include <algorithm>
#include <cmath>
#include <numbers>
#include <stepgrad/core.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/losses/elementwise.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>
#include <stepgrad/nn/optim/adam.hpp>
#include <stepgrad/quant/adaround/adaround.hpp>
#include <stepgrad/quant/adaround/quantizer.hpp>
#include <stepgrad/quant/calibration/calibrate.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

namespace stepgrad::quant {
namespace {

/// One call of a module that reads the weight: its inputs, and what it should give.
struct Sample {
  nn::Module* module;
  std::vector<Tensor> inputs;
  Tensor target{};

  Tensor output_with(const nn::Parameter& weight, const Tensor& value) const {
    nn::Call call(*module, inputs);
    call.substitute(weight, value);
    for (const auto& [name, own] : module->own_parameters()) {  // It may be tied to `weight`.
      if (own.master().defined() && own.master().id() == weight.master().id())
        call.substitute(own, value);
    }
    call.run_forward();
    return call.output;
  }
};

/// Runs the model, and returns the calls in which this weight was quantized.
std::vector<Sample> calls_reading(nn::Module& model, const Quantized& entry,
                                  const Example& inputs) {
  std::vector<Sample> samples;
  Cleanup cleanup;
  cleanup.add(entry.quantizer->register_forward_hook([&](nn::Call& call) {
    Sample& sample = samples.emplace_back(Sample{&call.caller()->module, call.caller()->inputs});
    const Unobserved unobserved;
    for (Tensor& input : sample.inputs) {
      if (input.defined()) input = input.clone();  // The model may write into it later.
    }
  }));
  model.call(inputs);
  return samples;
}

/// The inputs come from the quantized model and the targets from the float one, so that each layer
/// also makes up for the errors of those before it.
std::vector<Sample> collect_samples(nn::Module& model, const Quantized& entry,
                                    const Batches& batches) {
  std::vector<Sample> samples;
  batches.for_each("adaround", [&](const Example& inputs) {
    std::vector<Sample> quantized = calls_reading(model, entry, inputs);
    Cleanup cleanup;
    for (const auto& [path, quantizer] : named_quantizers(model)) {
      cleanup.add(
          [q = quantizer, on = quantizer->fake_quant_enabled()] { q->enable_fake_quant(on); });
      quantizer->enable_fake_quant(false);
    }
    const std::vector<Sample> exact = calls_reading(model, entry, inputs);
    // A model whose course depends on its data may have gone another way.
    for (size_t i = 0; i < std::min(exact.size(), quantized.size()); ++i) {
      if (exact[i].module != quantized[i].module ||
          exact[i].inputs[0].shape() != quantized[i].inputs[0].shape())
        break;
      quantized[i].target = exact[i].output_with(entry.weight, entry.weight.master());
      samples.push_back(quantized[i]);
    }
  });
  return samples;
}

/// The quantized weights that the batches reach, in the order of their first use.
std::vector<const Quantized*> weights_in_order(nn::Module& model, const Batches& batches) {
  std::vector<const Quantized*> order;
  Cleanup cleanup;
  for (const Quantized& entry : quantized_tensors(model)) {
    if (!entry.is_weight() || !entry.quantizer->fake_quant_enabled()) continue;
    cleanup.add(entry.quantizer->register_forward_hook([&order, &entry](nn::Call& /*call*/) {
      if (std::find(order.begin(), order.end(), &entry) == order.end()) order.push_back(&entry);
    }));
  }
  batches.for_each("adaround", [&](const Example& inputs) { model.call(inputs); });
  STEPGRAD_CHECK(!order.empty(), Error,
                 "adaround: the model uses no quantized weight; prepare it with weight_bits");
  return order;
}

double mean_error(const std::vector<Sample>& samples, const Quantized& entry, const Tensor& value) {
  double total = 0;
  for (const Sample& sample : samples)
    total += nn::mse_loss(sample.output_with(entry.weight, value), sample.target).item();
  return total / std::max(static_cast<double>(samples.size()), 1.0);
}

Tensor learn_rounding(const Quantized& entry, const std::vector<Sample>& samples,
                      double nearest_error, const AdaRoundOptions& options) {
  const Tensor weight = entry.weight.master().detach();
  AdaRoundFakeQuantize rounding(weight, entry.quantizer->grid());
  nn::Adam optimizer(rounding.parameters(), {.lr = options.lr});
  const double error_weight = static_cast<double>(weight.numel()) / nearest_error;
  for (int64_t step = 0; step < options.steps; ++step) {
    const GradMode with_gradients(true);
    const Sample& sample = samples[step % samples.size()];
    const Tensor output = sample.output_with(entry.weight, rounding(weight));
    Tensor loss = nn::mse_loss(output, sample.target) * error_weight;
    const double done = static_cast<double>(step) / static_cast<double>(options.steps);
    if (done >= options.warmup) {
      const double angle = std::numbers::pi * (done - options.warmup) / (1 - options.warmup);
      const double beta =
          std::lerp(options.beta_end, options.beta_start, (1 + std::cos(angle)) / 2);
      loss = loss + rounding.rounding_penalty(beta) * options.penalty;
    }
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
  }
  return rounding.eval()(weight);
}

void check(const AdaRoundOptions& options) {
  STEPGRAD_CHECK(options.steps > 0 && options.lr > 0 && options.penalty >= 0, ValueError,
                 "adaround: got steps {}, lr {} and penalty {}, expected positive ones",
                 options.steps, options.lr, options.penalty);
  STEPGRAD_CHECK(options.warmup >= 0 && options.warmup < 1, ValueError,
                 "adaround: got warmup {}, expected 0 or more and below 1", options.warmup);
  STEPGRAD_CHECK(options.beta_start > 0 && options.beta_end > 0, ValueError,
                 "adaround: got beta from {} to {}, expected positive ones", options.beta_start,
                 options.beta_end);
}

}  // namespace

std::vector<AdaRoundResult> adaround(nn::Module& model, const Batches& batches,
                                     const AdaRoundOptions& options) {
  check(options);
  Preparation::of(model, "adaround");
  const Unobserved unobserved;
  const nn::EvalScope eval(model);
  run_stepwise(model);
  bool finished = false;
  Cleanup cleanup;
  for (const auto& [path, quantizer] : named_quantizers(model)) {
    cleanup.add([&finished, restore = state_restorer(*quantizer)] {
      if (!finished) restore();
    });
  }
  for (const nn::Trainable& parameter : model.parameters()) {
    cleanup.add([parameter, was = parameter.requires_grad()] { parameter.requires_grad_(was); });
    parameter.requires_grad_(false);
  }
  if (options.calibrate) calibrate(model, batches);

  std::vector<AdaRoundResult> results;
  std::vector<std::pair<Tensor, Tensor>> writes;
  for (const Quantized* entry : weights_in_order(model, batches)) {
    entry->quantizer->enable_observer(false);
    const std::vector<Sample> samples = collect_samples(model, *entry, batches);
    Tensor best = entry->quantizer(entry->weight.master());
    const double nearest_error = mean_error(samples, *entry, best);
    double error = nearest_error;
    if (nearest_error > 0) {
      const Tensor learned = learn_rounding(*entry, samples, nearest_error, options);
      error = std::min(mean_error(samples, *entry, learned), nearest_error);
      if (error < nearest_error) best = learned;
    }
    STEPGRAD_CHECK(equal(entry->quantizer(best), best), Error,
                   "adaround: the quantizer of {} ({}) moves values that are on its grid, so it "
                   "would undo the rounding; use a recipe such as quant::observed",
                   entry->tensor, entry->quantizer->method());
    results.push_back({entry->tensor, nearest_error, error});
    // The masters are the float model until the last layer is done.
    writes.emplace_back(entry->weight.master(), best);
    cleanup.add(entry->quantizer->register_forward_hook([entry, best](nn::Call& call) {
      if (entry->quantizer->fake_quant_enabled()) call.output = best;
    }));
  }
  for (const auto& [master, rounded] : writes) master.copy_(rounded);
  finished = true;
  return results;
}

}  // namespace stepgrad::quant
