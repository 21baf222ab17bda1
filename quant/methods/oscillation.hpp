#pragma once

#include <stepgrad/quant/prepare/options.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>

namespace stepgrad::quant {

/// The options of `oscillation_control`; by default it only tracks. Both schedules are half a
/// cosine wave over what `set_progress` reports, and stand at their last values until it is called.
struct OscillationOptions {
  double momentum = 0.01;  ///< Of the moving averages.
  /// The weight, reached from 0, of the squared rounding error in `quant::penalty`.
  double dampening = 0;
  /// A weight whose frequency passes the threshold keeps the code nearest its average for good.
  bool freezing = false;
  double first_threshold = 0.04, last_threshold = 0.01;  ///< In oscillations per step.
};

/// A learned grid for a weight that also watches the codes (Nagel et al. 2022). A weight oscillates
/// when its code changes in the direction opposite to its last change. Each call in training mode,
/// with gradients on, is a step.
class OscillationFakeQuantize : public LearnableFakeQuantize {
 public:
  explicit OscillationFakeQuantize(const Target& target, const OscillationOptions& options = {});

  /// The share of the weights that are not frozen, with a frequency above `threshold`.
  double oscillating_share(double threshold = 0.005) const;
  /// The share of the weights that keep one code for good.
  double frozen_share() const;

  Tensor penalty(const Tensor& weight) const override;
  void set_progress(double progress) override;
  std::string method() const override;

  nn::Buffer frequency;  ///< Each weight's oscillations per step, as a moving average.
  nn::Buffer frozen;     ///< 0 or 1.

 protected:
  Tensor apply(const Tensor& x) override;

 private:
  void track(const Tensor& x) const;

  OscillationOptions settings_;
  nn::Buffer last_code_, direction_, average_, tracking_;
  nn::Buffer annealed_;  ///< How far the schedules have come, from 0 to 1.
};

/// The recipe that gives weights an `OscillationFakeQuantize`.
QuantizerFactory oscillation_control(const OscillationOptions& options = {});

}  // namespace stepgrad::quant
