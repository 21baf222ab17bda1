#include <stepgrad/core.hpp>
#include <stepgrad/core/tensor/per_channel.hpp>
#include <stepgrad/quant/convert/fold.hpp>
#include <stepgrad/quant/graph/roles.hpp>

namespace stepgrad::quant {
namespace {

/// The factor and the addend of an affine op.
std::pair<Tensor, Tensor> affine_of(const Graph& graph, const Graph::Op& op) {
  const Tensor minus_one = scalar_tensor(-1.0, float64);
  if (op.name == "neg") return {minus_one, {}};
  if (op.name == "batch_norm") {
    const auto part = [&](int i) {
      return along(graph.constant(op.inputs[i]), graph.values[op.output].shape.size(), 1);
    };
    const Tensor deviation = sqrt(part(4) + op.attributes.real("eps"));
    const Tensor factor = part(1).defined() ? part(1) / deviation : 1 / deviation;
    return {factor, part(2).defined() ? part(2) - part(3) * factor : -part(3) * factor};
  }
  const bool constant_first = !graph.varies(op.inputs[0]);
  const Tensor constant = graph.constant(op.inputs[constant_first ? 0 : 1]).to(float64);
  if (op.name == "add") return {{}, constant};
  if (op.name == "sub")
    return constant_first ? std::pair(minus_one, constant) : std::pair(Tensor(), -constant);
  return {op.name == "mul" ? constant : 1 / constant, {}};
}

}  // namespace

Tensor fold_into(integer::RealMap& map, const Graph& graph, const Graph::Op& op) {
  if (role_of(graph, op) == Role::clamp) {
    const auto [low, high] = clamp_bounds(op);
    map.then_clamp(low, high);
    return scalar_tensor(false);
  }
  const auto [factor, addend] = affine_of(graph, op);
  map.then_affine(factor, addend);
  return factor.defined() ? factor < 0 : scalar_tensor(false);
}

Tensor along(const Tensor& vector, int rank, int axis) {
  if (!vector.defined()) return vector;
  return vector.to(float64).reshape(per_channel_shape(vector.numel(), rank - axis - 1));
}

}  // namespace stepgrad::quant
