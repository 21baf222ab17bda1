#pragma once

#include <stepgrad/quant/methods/surrogate.hpp>
#include <stepgrad/quant/prepare/options.hpp>

// Binary and ternary values: a sign, perhaps with 0, times a scale.
namespace stepgrad::quant {

enum class Scaling { none, per_tensor, per_channel };

struct SignOptions {
  Surrogate surrogate = Surrogate::clipped;
  /// For weights: what shares a scale, which is fitted at each call. With none, it is 1, as for
  /// activations; then follow the layer by a normalization.
  Scaling scaling = Scaling::per_channel;
  /// Each training step first clamps the float weights to [-1, 1], as beyond that they could not
  /// come back.
  bool clip_weights = true;
};

/// What the two have in common. With a `channel_axis` it is for a weight, else for an activation.
class SignQuantizer : public Quantizer {
 public:
  Grid grid() const override;

 protected:
  SignQuantizer(const CodeRange& range, const SignOptions& options,
                std::optional<int64_t> channel_axis);

  struct Fit {
    Tensor scale;
    Tensor gain{};  ///< If defined, it multiplies the values first, which moves the thresholds.
  };
  /// For the magnitudes of the weights, which have a row for each scale.
  virtual Fit fit(const Tensor& magnitudes) const = 0;
  Tensor apply(const Tensor& x) override;

 private:
  Tensor rounded(const Tensor& x) const;

  Surrogate surrogate_;
  bool for_weight_, scaled_, clips_;
  nn::Buffer scale_;
};

/// `scale * sign(x)`, where the sign of 0 is +1. The scale is the mean magnitude (XNOR-Net,
/// Rastegari et al. 2016).
class BinaryFakeQuantize : public SignQuantizer {
 public:
  explicit BinaryFakeQuantize(const SignOptions& options = {},
                              std::optional<int64_t> channel_axis = {})
      : SignQuantizer(CodeRange::odd_bits(1), options, channel_axis) {}
  std::string method() const override { return "binary"; }

 protected:
  Fit fit(const Tensor& magnitudes) const override;
};

/// 0 up to a threshold, and `scale * sign(x)` above. The threshold is 0.7 times the mean magnitude,
/// and the scale the mean of the magnitudes above it (Li et al. 2016). Unscaled, it is 0.5.
class TernaryFakeQuantize : public SignQuantizer {
 public:
  explicit TernaryFakeQuantize(const SignOptions& options = {},
                               std::optional<int64_t> channel_axis = {})
      : SignQuantizer(CodeRange::signed_bits(2, true), options, channel_axis) {}
  std::string method() const override { return "ternary"; }

 protected:
  Fit fit(const Tensor& magnitudes) const override;
};

// Recipes for tensors of 1 and of 2 bits; other widths get `recommended`. What comes from a ReLU
// has no sign, and gets 2 or 3 levels from 0 up, with a learned scale.
QuantizerFactory binary(const SignOptions& options = {});
QuantizerFactory ternary(const SignOptions& options = {});

}  // namespace stepgrad::quant
