#pragma once

#include <stepgrad/quant/grid/roundings.hpp>
#include <stepgrad/quant/grid/slices.hpp>

namespace stepgrad::quant {

/// The straight-through gradient of `fake_quantize`, for the source and the affine map of a pending
/// tensor, and then, if `grid_learns`, for the scale and the zero point. `clipped` says for each
/// span of the slices' pass whether any value in it was clamped.
Backward rounding_gradient(const Slices& slices, Roundings roundings, const Grid& grid,
                           const std::vector<char>& clipped, bool grid_learns, double grad_factor);

}  // namespace stepgrad::quant
