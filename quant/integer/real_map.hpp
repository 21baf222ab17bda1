#pragma once

#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant::integer {

/// What a layer's sums stand for in real numbers, before they are rounded to a grid:
/// `clamp(sum * slope + intercept, low, high)`. All are float64 and broadcast to the output.
struct RealMap {
  /// The sums times `unit`. No sum's magnitude exceeds `largest_sum`.
  RealMap(const Tensor& unit, const Tensor& largest_sum);
  RealMap(double unit, double largest_sum);

  Tensor slope, intercept, low, high, largest_sum;

  /// Follows the map by `value * factor + addend`. Either may be undefined.
  void then_affine(const Tensor& factor, const Tensor& addend);
  void then_clamp(double min, double max);
  /// The map of a stretch of the output along an axis.
  RealMap narrowed(int rank, int axis, int64_t start, int64_t length) const;

  /// The largest magnitude that it can give.
  double reach() const;
  /// Integer constants that round it to the grid of `output`, which gives their rank.
  Requantization requantization(const Value& output) const;
};

/// A value without a shape on a grid that has one scale. Its codes count from 0.
Value value_on(const Grid& grid);

/// The int32 grid of a model's output: the finest power of two on which every value up to `reach`
/// is exact in float32.
Value fine_grid(double reach);

/// The code nearest to `real`, clamped to the grid. NaN counts as 0.
int32_t nearest_code(double real, const Value& grid);

/// The largest |code - zero| of a uint8 value.
double largest_magnitude(const Value& value);

}  // namespace stepgrad::quant::integer
