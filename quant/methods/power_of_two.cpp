#include <cmath>
#include <numbers>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/quant/methods/power_of_two.hpp>
#include <stepgrad/quant/prepare/recipes.hpp>

namespace stepgrad::quant {

Tensor PowerOfTwoFakeQuantize::scale_in_use() const {
  Op op("nearest_power_of_two", {*scale});
  std::vector<float> values = scale->to_vector();
  for (float& value : values) {
    // No logarithm, whose last bit differs between machines. A bad scale is left to be refused.
    if (value > 0 && std::isfinite(value))
      value = std::ldexp(1.F, std::ilogb(value * std::numbers::sqrt2));
  }
  const Tensor powers = tensor(values);
  return op.finish(powers, [ratio = powers / scale->detach()](const Tensor& grad) {
    return Gradients{grad * ratio};
  });
}

nn::Child<Quantizer> power_of_two(const Target& target) {
  return learned_by<PowerOfTwoFakeQuantize>(target);
}

}  // namespace stepgrad::quant
