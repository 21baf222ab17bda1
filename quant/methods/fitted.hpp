#pragma once

#include <stepgrad/quant/methods/surrogate.hpp>
#include <stepgrad/quant/quantizers/quantizer.hpp>

namespace stepgrad::quant {

/// Which binary or ternary weights share a scale.
enum class Scaling { none, per_tensor, per_channel };

/// The options of the binary and ternary methods.
struct SignOptions {
  Surrogate surrogate = Surrogate::clipped;  ///< The slope that the backward pass takes.
  /// For weights: what shares a scale. With none it is 1, as for activations; then follow the layer
  /// by a normalization.
  Scaling scaling = Scaling::per_channel;
  /// Each training step first clamps the float weights to [-1, 1], as beyond that they could not
  /// come back.
  bool clip_weights = true;
};

/// The base of the methods with a surrogate gradient, whose scale is 1 or a formula of the weights'
/// magnitudes, worked out at each call. With a `channel_axis` it is for a weight, and otherwise for
/// an activation.
class FittedQuantizer : public Quantizer {
 public:
  Grid grid() const override;

 protected:
  FittedQuantizer(const CodeRange& range, const SignOptions& options,
                  std::optional<int64_t> channel_axis);

  struct Fit {
    Tensor scale;
    Tensor gain{};  ///< If it has elements, it multiplies the values first, to move the thresholds.
  };
  /// For the magnitudes of the weights, which have a row for each scale.
  virtual Fit fit(const Tensor& magnitudes) const = 0;
  Tensor apply(const Tensor& x) override;

 private:
  Fit fit_to(const Tensor& x) const;
  Tensor rounded(const Tensor& x) const;

  Surrogate surrogate_;
  bool for_weight_, scaled_, clips_;
  nn::Buffer scale_, gain_;
};

}  // namespace stepgrad::quant
