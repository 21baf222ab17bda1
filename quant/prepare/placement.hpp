#pragma once

#include <map>
#include <stepgrad/quant/graph/graph.hpp>
#include <stepgrad/quant/prepare/options.hpp>

namespace stepgrad::quant {

/// A value of the graph that needs an activation quantizer.
struct Need {
  std::vector<int> users;  ///< The ops that need it as codes.
  bool non_negative;
  bool before_weights;  ///< No layer with weights lies between it and the model's input.
};

/// Which values need quantizers: as few as let every op take codes. So one goes after a whole
/// convolution, batch norm, ReLU and max-pool, and none after a reshape.
std::map<int, Need> place_quantizers(const Graph& graph, Placement placement);

}  // namespace stepgrad::quant
