#pragma once

#include <stepgrad/quant/grid/grid.hpp>
#include <stepgrad/quant/kernels/rounding.hpp>

namespace stepgrad::quant {

/// Checks a grid against the `slices` that a tensor has, and gives each slice's rounding. A zero
/// point that is being learned is rounded and clamped; any other must lie in the range.
std::vector<Rounding> roundings_of(const Grid& grid, int64_t slices);

/// The zero point that a rounding stands for.
float zero_point_of(const Rounding& rounding, const CodeRange& range);

}  // namespace stepgrad::quant
