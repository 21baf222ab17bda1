#include <stepgrad/quant/prepare/options.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>
#include <stepgrad/quant/quantizers/observed.hpp>

namespace stepgrad::quant {
namespace {

GridSpec spec_for(const Target& target, bool narrow) {
  if (!target.channel_axis) return {.quant_max = CodeRange::unsigned_bits(target.bits).max};
  const CodeRange range = CodeRange::signed_bits(target.bits, narrow);
  return {.scheme = Scheme::symmetric,
          .quant_min = range.min,
          .quant_max = range.max,
          .axis = target.channel_axis};
}

}  // namespace

nn::Child<Quantizer> observed(const Target& target) {
  // On the full signed range the largest weight would fall on a tie, be clipped, and stop learning.
  const GridSpec spec = spec_for(target, true);
  return FakeQuantize(target.channel_axis ? MovingAverageMinMaxObserver(spec, 1)
                                          : MovingAverageMinMaxObserver(spec));
}

nn::Child<Quantizer> learned(const Target& target) {
  const GridSpec spec = spec_for(target, false);
  return LearnableFakeQuantize(MseObserver(spec),
                               {.channels = spec.granularity().slices(target.shape),
                                .learn_zero_point = !target.non_negative});
}

nn::Child<Quantizer> recommended(const Target& target) {
  return target.bits < 8 ? learned(target) : observed(target);
}

}  // namespace stepgrad::quant
