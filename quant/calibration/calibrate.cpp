#include <list>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/statistics.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>
#include <stepgrad/quant/calibration/calibrate.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/observers/observer.hpp>

namespace stepgrad::quant {
namespace {

/// While it lives, a quantizer observes afresh. It then gets its old state back, unless committed.
class Calibration {
 public:
  Calibration(Quantizer& quantizer, bool of_weight) : quantizer_(quantizer) {
    cleanup_.add(
        [this, restore = state_restorer(quantizer), observed = quantizer.observer_enabled()] {
          quantizer_.end_calibration();
          mark_observers(false);
          if (!observed) quantizer_.enable_observer(false);
          if (!committed_) restore();
        });
    cleanup_.add(quantizer.register_forward_hook([this, of_weight](nn::Call& call) {
      reached_ |= call.output.numel() > 0;
      if (of_weight) quantizer_.eval();  // It is the same in every batch.
    }));
    quantizer.train();
    mark_observers(true);
    quantizer.begin_calibration();
  }

  void commit() { committed_ = reached_; }

 private:
  void mark_observers(bool calibrating) const {
    for (const auto& [path, module] : quantizer_.named_modules()) {
      if (auto* observer = dynamic_cast<Observer*>(module)) observer->set_calibrating(calibrating);
    }
  }

  Quantizer& quantizer_;
  bool reached_ = false, committed_ = false;
  Cleanup cleanup_;
};

/// The weight that `prepare` gave this quantizer; undefined if there is none.
Tensor weight_of(const nn::Module& model, const Quantizer* quantizer) {
  if (!is_prepared(model)) return {};
  for (const Quantized& entry : quantized_tensors(model)) {
    if (entry.quantizer.get() == quantizer) return entry.weight.master();
  }
  return {};
}

/// Whether a weight lies exactly on a grid that has stopped following it, as AdaRound leaves it.
/// Any other grid would only round it again.
bool is_rounded_already(Quantizer& quantizer, const Tensor& weight) {
  if (quantizer.observer_enabled() || !quantizer.fake_quant_enabled()) return false;
  try {
    return equal(quantizer(weight), weight);
  } catch (const Error&) {  // It has no grid yet.
    return false;
  }
}

}  // namespace

void calibrate(nn::Module& model, const Batches& batches) {
  const Unobserved unobserved;
  const nn::EvalScope eval(model);
  run_stepwise(model);
  const nn::Named<Quantizer*> quantizers = named_quantizers(model);
  STEPGRAD_CHECK(!quantizers.empty(), Error,
                 "calibrate: the model has no quantizers; call quant::prepare on it first");
  std::list<Calibration> calibrations;
  for (const auto& [path, quantizer] : quantizers) {
    const Tensor weight = weight_of(model, quantizer);
    if (weight.defined() && is_rounded_already(*quantizer, weight)) continue;
    calibrations.emplace_back(*quantizer, weight.defined());
  }
  batches.for_each("calibrate", [&](const Example& inputs) { model.call(inputs); });
  for (Calibration& calibration : calibrations) calibration.commit();
}

void freeze(nn::Module& model) {
  enable_observers(model, false);
  nn::freeze_batch_norm(model);
}

void reestimate_batch_norm(nn::Module& model, const Batches& batches) {
  nn::reestimate_batch_norm(model, [&] {
    run_stepwise(model);
    batches.for_each("reestimate_batch_norm", [&](const Example& inputs) { model.call(inputs); });
  });
}

}  // namespace stepgrad::quant
