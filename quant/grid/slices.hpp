#pragma once

#include <stepgrad/core/fusion/pending_pass.hpp>
#include <stepgrad/quant/grid/grid.hpp>

namespace stepgrad::quant {

/// A float32 tensor laid out so that each span of a pass lies within one slice of a grid.
struct Slices {
  Slices(const Tensor& x, const Granularity& granularity);

  Pending pending;
  Granularity granularity;  ///< With the axis counted from the front.
  int64_t count;

  PendingPass pass() const { return pass_over(pending, granularity); }
  static PendingPass pass_over(const Pending& pending, const Granularity& granularity);
};

/// The order of the axes with `axis` moved to the front.
Shape axis_first(int rank, int64_t axis);

/// The extremes of each slice. Throws if a value is NaN or infinite.
ValueRange value_range(const Tensor& x, const Granularity& granularity);

/// One number for each slice of a grid, as a tensor that broadcasts to `shape`.
Tensor per_element(const Tensor& values, const Granularity& granularity, const Shape& shape);

/// `x` as a matrix with one slice in each row. Short groups are filled up with zeros.
Tensor slice_matrix(const Tensor& x, const Granularity& granularity);

}  // namespace stepgrad::quant
