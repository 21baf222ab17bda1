#include <algorithm>
#include <cmath>
#include <limits>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/integer/real_map.hpp>

// Only float64 operations that IEEE 754 rounds exactly are used here, so every machine folds a
// model to the same constants.
namespace stepgrad::quant::integer {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int fine_bits = 24;
constexpr int max_shift = 62;

Tensor real(double value) { return scalar_tensor(value, float64); }

/// The largest n with magnitude * 2^n below 2^bits.
int headroom(double magnitude, int bits) {
  return magnitude == 0 ? max_shift : bits - 1 - std::ilogb(magnitude);
}

void drop_repeats(std::vector<int32_t>& values) {
  if (!values.empty() && std::equal(values.begin() + 1, values.end(), values.begin()))
    values = {values.front()};
}

}  // namespace

RealMap::RealMap(const Tensor& unit, const Tensor& largest_sum)
    : slope(unit.to(float64)),
      intercept(real(0)),
      low(real(-infinity)),
      high(real(infinity)),
      largest_sum(largest_sum.to(float64)) {}

RealMap::RealMap(double unit, double largest_sum) : RealMap(real(unit), real(largest_sum)) {}

void RealMap::then_affine(const Tensor& factor, const Tensor& addend) {
  const Tensor a = factor.defined() ? factor.to(float64) : real(1);
  const Tensor b = addend.defined() ? addend.to(float64) : real(0);
  const auto mapped = [&](const Tensor& bound) { return where(a == 0, real(0), bound * a) + b; };
  const Tensor from_low = mapped(low);
  const Tensor from_high = mapped(high);
  low = minimum(from_low, from_high);
  high = maximum(from_low, from_high);
  slope = slope * a;
  intercept = intercept * a + b;
}

void RealMap::then_clamp(double min, double max) {
  low = minimum(maximum(low, real(min)), real(max));
  high = minimum(maximum(high, real(min)), real(max));
}

RealMap RealMap::narrowed(int rank, int axis, int64_t start, int64_t length) const {
  RealMap part = *this;
  for (Tensor* field : {&part.slope, &part.intercept, &part.low, &part.high}) {
    const int own_axis = axis - (rank - field->dim());
    if (own_axis >= 0 && field->size(own_axis) > 1) *field = field->narrow(own_axis, start, length);
  }
  return part;
}

double RealMap::reach() const {
  const Tensor swing = abs(slope) * largest_sum;
  const auto bounded = [&](const Tensor& value) { return abs(minimum(maximum(value, low), high)); };
  const Tensor reaches = maximum(bounded(intercept - swing), bounded(intercept + swing));
  return reaches.numel() == 0 ? 0 : amax(reaches).item();
}

Requantization RealMap::requantization(const Value& output) const {
  Requantization result{Shape::filled(output.shape.size(), 1), {}, {}, {}, {}, {}};
  for (const Tensor& field : {slope, intercept, low, high, largest_sum}) {
    result.shape = broadcast_shapes("convert", result.shape, field.shape());
  }
  const auto each = [&](const Tensor& field) {
    return field.expand(result.shape).to_vector<double>();
  };
  const auto slopes = each(slope);
  const auto intercepts = each(intercept);
  const auto largest = each(largest_sum);
  for (size_t i = 0; i < slopes.size(); ++i) {
    const double m = slopes[i] / output.scale;
    const double b = intercepts[i] / output.scale - (output.stride == 2 ? 0.5 : 0);
    const double extent = std::abs(m) * largest[i] + std::abs(b);
    STEPGRAD_CHECK(
        std::isfinite(extent), ValueError,
        "a bias, batch-norm statistic or other constant is NaN or infinite; training has diverged");
    // Below 0 the output can only saturate, and the smaller constants saturate it at the same sums.
    const int shift = std::min({max_shift, headroom(std::abs(m), 30), headroom(extent, 52)});
    result.multiplier.push_back(static_cast<int32_t>(std::nearbyint(std::ldexp(m, shift))));
    result.offset.push_back(static_cast<int64_t>(std::nearbyint(std::ldexp(b, shift))));
    result.shift.push_back(static_cast<uint8_t>(std::max(shift, 0)));
  }
  for (const double bound : each(low)) result.low.push_back(nearest_code(bound, output));
  for (const double bound : each(high)) result.high.push_back(nearest_code(bound, output));
  drop_repeats(result.low);
  drop_repeats(result.high);
  return result;
}

Value value_on(const Grid& grid) {
  return {.scale = grid.scale.item<float>(),
          .zero = grid.zero_point.item<int32_t>() - grid.range.min,
          .top = grid.range.max - grid.range.min,
          .stride = grid.range.stride};
}

Value fine_grid(double reach) {
  const int exponent = reach > 0 && std::isfinite(reach) ? -headroom(reach, fine_bits) : 0;
  return {{}, {}, int32, std::ldexp(1.F, std::clamp(exponent, -120, 100))};
}

int32_t nearest_code(double real, const Value& grid) {
  const double steps = std::isnan(real) ? 0 : real / grid.scale;
  const double code =
      (grid.stride == 2 ? 2 * std::floor(steps / 2) + 1 : std::nearbyint(steps)) + grid.zero;
  constexpr double limit = 1 << fine_bits;
  return static_cast<int32_t>(grid.dtype == uint8 ? std::clamp<double>(code, 0, grid.top)
                                                  : std::clamp(code, -limit, limit));
}

double largest_magnitude(const Value& value) {
  return std::max(value.zero, value.top - value.zero);
}

}  // namespace stepgrad::quant::integer
