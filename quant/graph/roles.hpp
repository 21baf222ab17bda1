#pragma once

#include <stepgrad/quant/graph/graph.hpp>

namespace stepgrad::quant {

/// What an op is to an integer model. Placing quantizers and converting both go by this.
enum class Role {
  // These turn codes into wide integer sums, which the next quantizer brings back to codes.
  product,  ///< Linear, convolution, or matmul by a constant.
  embedding,
  combine,  ///< Add, multiply, concatenate, average or normalize.
  // These fold into that step.
  affine,  ///< Batch norm, or arithmetic with a constant.
  clamp,
  max_pool,
  // The rest.
  move,         ///< Only rearranges elements, so codes stay codes.
  elementwise,  ///< Any function of one value: a table.
  quantizer,
  no_integer_form,
};

/// For an op whose result depends on the model's input.
Role role_of(const Graph& graph, const Graph::Op& op);

/// Whether the op's name is one of these.
bool named(const Graph::Op& op, std::initializer_list<std::string_view> names);

/// The inputs of `op` that depend on the model's input.
std::vector<int> varying_inputs(const Graph& graph, const Graph::Op& op);

/// Whether `op` gives each element the same function of the same elements of its varying inputs.
bool is_pointwise(const Graph& graph, const Graph::Op& op);

/// Whether `op` is a hook's multiplication of the model's own input by constants, as equalization
/// adds. Its point is to come before any rounding, so it becomes part of quantizing that input.
bool scales_model_input(const Graph& graph, const Graph::Op& op);

/// The bounds of a clamp.
std::pair<double, double> clamp_bounds(const Graph::Op& op);

/// Tracks which affine maps, clamps and max-pools can still fold into one requantization. That has
/// constants for each channel of the sums, and can hold nothing finer.
class Folding {
 public:
  /// After an op that makes sums.
  Folding(const Graph& graph, const Graph::Op& op);
  /// Straight from the codes of a tensor of this shape.
  explicit Folding(const Shape& shape);

  /// Takes in the next op if it folds.
  bool accept(const Graph& graph, const Graph::Op& op);

 private:
  // Shapes that broadcast to the sums: the finest that the constants may have, and that they need.
  Shape finest_, needed_;
};

/// `shape` with 1 on every axis but `axis`.
Shape only_axis(const Shape& shape, int axis);

}  // namespace stepgrad::quant
