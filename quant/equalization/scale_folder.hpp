#pragma once

#include <stepgrad/quant/graph/graph.hpp>

namespace stepgrad::quant {

/// Finds, in a graph, the parameters that can take on a positive factor for each channel of a
/// value.
class ScaleFolder {
 public:
  ScaleFolder(const Graph& graph, const std::vector<Tensor>& parameters);

  struct Fold {
    std::string path;                             ///< Of the layer that they belong to.
    std::vector<std::pair<Tensor, int>> tensors;  ///< Each with the axis of its channels.
  };
  /// None if the factor would reach anything but the one op that uses `value`.
  std::optional<Fold> find(int value, int channel_axis) const;

  /// The ops that take this tensor itself.
  std::vector<const Graph::Op*> ops_using(const Tensor& tensor) const;

 private:
  std::optional<int> axis_before(const Graph::Op& op, int axis) const;
  std::optional<Fold> fold_into(const Graph::Op& op, int axis) const;

  const Graph& graph_;
  std::vector<std::vector<int>> users_;
  std::vector<uint64_t> parameter_ids_;
};

}  // namespace stepgrad::quant
