#pragma once

#include <stepgrad/quant/grid/grid.hpp>
#include <stepgrad/quant/kernels/rounding.hpp>

namespace stepgrad::quant {

/// One for each slice of a grid.
using Roundings = std::vector<Rounding>;

inline const Rounding& rounding_of(const PendingSpan& span, const Roundings& roundings) {
  return roundings[span.index % roundings.size()];
}

/// Checks a grid against the `slices` that a tensor has, and gives each slice's rounding. A zero
/// point that is being learned is rounded and clamped; any other must lie in the range.
Roundings roundings_of(const Grid& grid, int64_t slices);

/// The zero point that a rounding stands for.
float zero_point_of(const Rounding& rounding, const CodeRange& range);

}  // namespace stepgrad::quant
