#include <cmath>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/uniform/levels.hpp>
#include <tuple>

namespace stepgrad::quant {
namespace {

double unit_of(int bits) { return 1.0 / ((1 << checked_uniform_bits(bits)) - 1); }

float width_of(float min, float max) {
  STEPGRAD_CHECK(min <= max && std::isfinite(max - min), ValueError,
                 "uniform quantization: got a range from {} to {}, expected one of finite width",
                 min, max);
  return max - min;
}

Tensor units_of(const Tensor& bits, int64_t group_size, const Shape& shape) {
  std::vector<float> units;
  for (const double width : bits.to_vector<double>())
    units.push_back(static_cast<float>(unit_of(checked_uniform_bits(width))));
  return spread_groups(tensor(units), group_size, shape);
}

/// In float32, with the extremes of `x`. `unit` is one level's share of the range.
std::tuple<Tensor, float, float> nearest_levels(const Tensor& x, const Operand& unit) {
  const ValueRange range = value_range(x, {});
  const auto min = range.min.item<float>();
  const auto max = range.max.item<float>();
  const float width = width_of(min, max);
  return {round((x - min) / (width > 0 ? width : 1) / unit), min, max};
}

Tensor values_of(const Tensor& levels, const Operand& unit, float min, float max) {
  return levels.to(float32) * unit * width_of(min, max) + min;
}

}  // namespace

int checked_uniform_bits(double bits) {
  STEPGRAD_CHECK(bits >= 1 && bits <= 15 && bits == std::floor(bits), ValueError,
                 "uniform quantization: got bits {}, expected a whole number from 1 to 15", bits);
  return static_cast<int>(bits);
}

UniformLevels uniform_quantize(const Tensor& x, int bits) {
  const Unobserved unobserved;
  const auto [levels, min, max] = nearest_levels(x, unit_of(bits));
  return {levels.to(bits <= 8 ? uint8 : int16), min, max, bits};
}

GroupedLevels uniform_quantize(const Tensor& x, const Tensor& bits, int64_t group_size) {
  const Unobserved unobserved;
  const auto [levels, min, max] = nearest_levels(x, units_of(bits, group_size, x.shape()));
  return {levels.to(int16), min, max, bits, group_size};
}

Tensor uniform_unquantize(const UniformLevels& quantized) {
  const Unobserved unobserved;
  const auto& [levels, min, max, bits] = quantized;
  return values_of(levels, unit_of(bits), min, max);
}

Tensor uniform_unquantize(const GroupedLevels& quantized) {
  const Unobserved unobserved;
  const auto& [levels, min, max, bits, group_size] = quantized;
  return values_of(levels, units_of(bits, group_size, levels.shape()), min, max);
}

Tensor spread_groups(const Tensor& values, int64_t group_size, const Shape& shape) {
  const int64_t count = shape.numel();
  STEPGRAD_CHECK(group_size > 0 && count > 0 && values.dim() == 1 &&
                     values.numel() == (count - 1) / group_size + 1,
                 ValueError,
                 "uniform quantization: got {} widths and group_size {} for {} elements, expected "
                 "a vector with one width for each group",
                 values.numel(), group_size, count);
  if (values.numel() == 1) return values.reshape({});
  const Tensor groups = values.unsqueeze(1).expand({values.numel(), group_size});
  return groups.flatten().narrow(0, 0, count).reshape(shape);
}

}  // namespace stepgrad::quant
