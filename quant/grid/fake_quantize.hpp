#pragma once

#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/quant/grid/grid.hpp>

namespace stepgrad::quant {

/// `clamp(round(x / scale) + zero_point)`, in the range's dtype. NaN is an error.
Tensor quantize(const Tensor& x, const Grid& grid);
/// `(codes - zero_point) * scale`, in float32.
Tensor dequantize(const Tensor& codes, const Grid& grid);

/// The options of `fake_quantize`.
struct FakeQuantizeOptions {
  double grad_factor = 1;   ///< Multiplies the gradients of the scale and the zero point.
  bool refuse_nan = false;  ///< Otherwise NaN is passed on.
};

/// `dequantize(quantize(x))`, with the straight-through gradient. The grid's scale and zero point
/// get gradients too if they require them. Up to 8 bits, the result keeps its codes.
Tensor fake_quantize(const Tensor& x, const Grid& grid, const FakeQuantizeOptions& options = {});

/// The same from the parts of a grid. With `axis`, they have an element for each index along it.
Tensor fake_quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point,
                     int64_t quant_min, int64_t quant_max, std::optional<int64_t> axis = {});
/// The same for one fixed scale and zero point.
Tensor fake_quantize(const Tensor& x, double scale, int64_t zero_point, int64_t quant_min,
                     int64_t quant_max);

/// A copy of a grid without gradients, with the zero points that rounding would use.
Grid as_used(const Grid& grid);
/// The same for the grid of a recorded "fake_quantize" op.
Grid grid_of(const Attributes& attributes, const Tensor& scale, const Tensor& zero_point);

}  // namespace stepgrad::quant
