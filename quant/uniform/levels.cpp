#include <cmath>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/uniform/levels.hpp>

namespace stepgrad::quant {
namespace {

double unit_of(int bits) { return 1.0 / ((1 << checked_uniform_bits(bits)) - 1); }

float width_of(float min, float max) {
  STEPGRAD_CHECK(min <= max && std::isfinite(max - min), ValueError,
                 "uniform quantization: got a range from {} to {}, expected one of finite width",
                 min, max);
  return max - min;
}

}  // namespace

int checked_uniform_bits(double bits) {
  STEPGRAD_CHECK(bits >= 1 && bits <= 15 && bits == std::floor(bits), ValueError,
                 "uniform quantization: got bits {}, expected a whole number from 1 to 15", bits);
  return static_cast<int>(bits);
}

UniformLevels uniform_quantize(const Tensor& x, int bits) {
  const Unobserved unobserved;
  const ValueRange range = value_range(x, {});
  const auto min = range.min.item<float>();
  const auto max = range.max.item<float>();
  const float width = width_of(min, max);
  const Tensor levels = round((x - min) / (width > 0 ? width : 1) / unit_of(bits));
  return {levels.to(bits <= 8 ? uint8 : int16), min, max, bits};
}

Tensor uniform_unquantize(const UniformLevels& quantized) {
  const Unobserved unobserved;
  const auto& [levels, min, max, bits] = quantized;
  return levels.to(float32) * unit_of(bits) * width_of(min, max) + min;
}

}  // namespace stepgrad::quant
