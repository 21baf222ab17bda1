#pragma once

#include <functional>
#include <stepgrad/quant/convert/builder.hpp>
#include <stepgrad/quant/graph/graph.hpp>
#include <stepgrad/quant/integer/real_map.hpp>

namespace stepgrad::quant {

/// Wide integer sums that are yet to get a layer, because what follows them may still fold in.
struct Sums {
  integer::RealMap map;
  /// Adds the layers that take the sums, through the final map, to a grid.
  std::function<int(const integer::RealMap&, const integer::Value& grid)> emit;
};

/// Why something has no integer form.
struct Refusal {
  std::string reason;
};

/// The sums of a product, an embedding or a combination whose varying inputs are the values
/// `inputs` of the builder.
std::variant<Sums, Refusal> sums_of(Builder& builder, const Graph& graph, const Graph::Op& op,
                                    const std::vector<int>& inputs);

/// The codes of a value themselves, less their zero.
Sums sums_of_codes(Builder& builder, int value);

}  // namespace stepgrad::quant
