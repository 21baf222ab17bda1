#pragma once

#include <stepgrad/quant/graph/graph.hpp>
#include <stepgrad/quant/integer/real_map.hpp>

namespace stepgrad::quant {

/// Follows a map by an affine op or a clamp. Returns where that reversed the order of values.
Tensor fold_into(integer::RealMap& map, const Graph& graph, const Graph::Op& op);

/// A vector along `axis` of a tensor of this rank, in float64, as it broadcasts.
Tensor along(const Tensor& vector, int rank, int axis);

}  // namespace stepgrad::quant
