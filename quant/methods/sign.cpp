#include <cfloat>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/quant/methods/sign.hpp>
#include <stepgrad/quant/prepare/recipes.hpp>

namespace stepgrad::quant {

FittedQuantizer::Fit BinaryFakeQuantize::fit(const Tensor& magnitudes) const {
  return {mean(magnitudes, {1})};
}

FittedQuantizer::Fit TernaryFakeQuantize::fit(const Tensor& magnitudes) const {
  const Tensor threshold = 0.7 * mean(magnitudes, {1});
  const Tensor kept = (magnitudes > threshold.unsqueeze(1)).to(float32);
  const Tensor scale = sum(magnitudes * kept, {1}) / maximum(sum(kept, {1}), 1);
  return {scale, scale / (2 * maximum(threshold, FLT_MIN))};
}

QuantizerFactory binary(const SignOptions& options) {
  return [options](const Target& target) -> nn::Child<Quantizer> {
    if (target.bits != 1) return recommended(target);
    if (target.non_negative) return settling(spec_for(target), false);
    return BinaryFakeQuantize(options, target.channel_axis);
  };
}

QuantizerFactory ternary(const SignOptions& options) {
  return [options](const Target& target) -> nn::Child<Quantizer> {
    if (target.bits != 2) return recommended(target);
    if (target.non_negative) return settling({.quant_max = 2}, false);
    return TernaryFakeQuantize(options, target.channel_axis);
  };
}

}  // namespace stepgrad::quant
