#pragma once

#include <stepgrad/nn/module/module.hpp>
#include <stepgrad/quant/graph/graph.hpp>

namespace stepgrad::quant {

/// One distinct weight tensor of a model.
struct Weight {
  /// A module, and the handle through which it reads the tensor.
  struct Reader {
    std::string path;
    nn::Parameter parameter;
  };

  std::string owner, name;  ///< Its first module's path, and its name there.
  int64_t channel_axis;
  std::vector<Reader> readers;  ///< The owner first.
};

/// The weights of the library's Linear, convolution, embedding and attention layers and, if there
/// is a graph, any other parameter that the model multiplies by or looks up in.
std::vector<Weight> find_weights(nn::Module& model, const Graph* graph);

/// Describes the products whose weight comes from none of `weights`, and so stays in float.
std::vector<std::string> find_float_products(const Graph& graph,
                                             const std::vector<Weight>& weights);

}  // namespace stepgrad::quant
