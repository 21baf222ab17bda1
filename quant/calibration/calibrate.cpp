#include <list>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/statistics.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>
#include <stepgrad/quant/calibration/calibrate.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/graph/recorder.hpp>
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

bool quantizes_weight(const nn::Module& model, const Quantizer* quantizer) {
  if (!is_prepared(model)) return false;
  for (const Quantized& entry : quantized_tensors(model)) {
    if (entry.quantizer.get() == quantizer) return entry.weight.master().defined();
  }
  return false;
}

}  // namespace

void calibrate(nn::Module& model, const Batches& batches) {
  const Unobserved unobserved;
  const nn::EvalScope eval(model);
  run_stepwise(model);
  std::list<Calibration> calibrations;
  for (const auto& [path, quantizer] : named_quantizers(model))
    calibrations.emplace_back(*quantizer, quantizes_weight(model, quantizer));
  STEPGRAD_CHECK(!calibrations.empty(), Error,
                 "calibrate: the model has no quantizers; call quant::prepare on it first");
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
