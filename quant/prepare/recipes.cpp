#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/methods/gaussian.hpp>
#include <stepgrad/quant/methods/sign.hpp>
#include <stepgrad/quant/prepare/recipes.hpp>
#include <stepgrad/quant/quantizers/dynamic.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>
#include <stepgrad/quant/quantizers/observed.hpp>

namespace stepgrad::quant {

GridSpec spec_for(const Target& target, bool narrow) {
  if (target.bits == 1 && !target.non_negative)
    return GridSpec::symmetric(CodeRange::odd_bits(1), target.channel_axis);
  if (!target.channel_axis) return {.quant_max = CodeRange::unsigned_bits(target.bits).max};
  return GridSpec::symmetric(CodeRange::signed_bits(target.bits, narrow), target.channel_axis);
}

nn::Child<Quantizer> observed(const Target& target) {
  // On the full signed range the largest weight would fall on a tie, be clipped, and stop learning.
  const GridSpec spec = spec_for(target, true);
  return FakeQuantize(target.channel_axis ? MovingAverageMinMaxObserver(spec, 1)
                                          : MovingAverageMinMaxObserver(spec));
}

nn::Child<Quantizer> learned(const Target& target) {
  return learned_by<LearnableFakeQuantize>(target);
}

nn::Child<Quantizer> settling(const GridSpec& spec, bool learn_zero_point) {
  return LearnableFakeQuantize(MseObserver(spec, {.averaging_constant = 0.3, .sample_size = 8192}),
                               {.warmup_batches = 100, .learn_zero_point = learn_zero_point});
}

nn::Child<Quantizer> recommended(const Target& target) {
  if (target.bits == 1) return binary()(target);
  if (target.bits >= 8) return observed(target);
  if (!target.channel_axis) return settling(spec_for(target), !target.non_negative);
  return target.bits == 2 ? gaussian(target) : learned(target);
}

QuantizerFactory per_group(int64_t group_size) {
  STEPGRAD_CHECK(group_size > 0, ValueError, "per_group: got group_size {}, expected 1 or more",
                 group_size);
  return [group_size](const Target& target) -> nn::Child<Quantizer> {
    STEPGRAD_CHECK(target.channel_axis, ValueError,
                   "per_group: got an activation, expected a weight; use dynamic_per_row");
    GridSpec spec = spec_for(target);
    spec.group_size = group_size;
    return FakeQuantize(MovingAverageMinMaxObserver(spec, 1));
  };
}

nn::Child<Quantizer> dynamic(const Target& target) { return DynamicFakeQuantize(spec_for(target)); }

nn::Child<Quantizer> dynamic_per_row(const Target& target) {
  return DynamicFakeQuantize(spec_for(target), {.per_row = !target.channel_axis});
}

}  // namespace stepgrad::quant
