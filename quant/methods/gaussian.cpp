#include <array>
#include <cmath>
#include <numbers>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/quant/methods/gaussian.hpp>

namespace stepgrad::quant {

FittedQuantizer::Fit GaussianFakeQuantize::fit(const Tensor& magnitudes) const {
  // The best gaps between levels, in standard deviations, from 1 bit up.
  constexpr std::array gaps{1.5958, 0.9957, 0.5860, 0.3352, 0.1881, 0.1041, 0.0569};
  const double deviation_per_magnitude = std::sqrt(std::numbers::pi / 2);
  const double gap = gaps.at(spec().range().bits() - 1) * deviation_per_magnitude;
  return {mean(magnitudes, {1}) * (gap / 2)};
}

nn::Child<Quantizer> gaussian(const Target& target) {
  if (!target.channel_axis || target.bits >= 8) return recommended(target);
  return GaussianFakeQuantize(target.bits, *target.channel_axis);
}

}  // namespace stepgrad::quant
