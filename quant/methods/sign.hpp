#pragma once

#include <stepgrad/quant/methods/fitted.hpp>
#include <stepgrad/quant/prepare/options.hpp>

// Binary and ternary values: a sign, perhaps with 0, times a scale.
namespace stepgrad::quant {

/// `scale * sign(x)`, where the sign of 0 is +1. The scale is the mean magnitude (XNOR-Net,
/// Rastegari et al. 2016).
class BinaryFakeQuantize : public FittedQuantizer {
 public:
  explicit BinaryFakeQuantize(const SignOptions& options = {},
                              std::optional<int64_t> channel_axis = {})
      : FittedQuantizer(CodeRange::odd_bits(1), options, channel_axis) {}
  std::string method() const override { return "binary"; }

 protected:
  Fit fit(const Tensor& magnitudes) const override;
};

/// 0 up to a threshold, and `scale * sign(x)` above. The threshold is 0.7 times the mean magnitude,
/// and the scale the mean of the magnitudes above it (Li et al. 2016). Unscaled, it is 0.5.
class TernaryFakeQuantize : public FittedQuantizer {
 public:
  explicit TernaryFakeQuantize(const SignOptions& options = {},
                               std::optional<int64_t> channel_axis = {})
      : FittedQuantizer(CodeRange::signed_bits(2, true), options, channel_axis) {}
  std::string method() const override { return "ternary"; }

 protected:
  Fit fit(const Tensor& magnitudes) const override;
};

/// The recipe for tensors of 1 bit; other widths get `recommended`. What comes from a ReLU has no
/// sign, and gets the levels 0 and 1, with a learned scale.
QuantizerFactory binary(const SignOptions& options = {});
/// The same for tensors of 2 bits. What comes from a ReLU gets the levels 0, 1 and 2.
QuantizerFactory ternary(const SignOptions& options = {});

}  // namespace stepgrad::quant
