#include <algorithm>
#include <stepgrad/quant/equalization/scale_folder.hpp>
#include <stepgrad/quant/graph/roles.hpp>

namespace stepgrad::quant {

ScaleFolder::ScaleFolder(const Graph& graph, const std::vector<Tensor>& parameters)
    : graph_(graph), users_(graph.users()) {
  for (const Tensor& parameter : parameters) parameter_ids_.push_back(parameter.id());
}

std::vector<const Graph::Op*> ScaleFolder::ops_using(const Tensor& tensor) const {
  std::vector<const Graph::Op*> ops;
  for (size_t value = 0; value < graph_.values.size(); ++value) {
    const Tensor& constant = graph_.values[value].constant;
    if (!constant.defined() || constant.id() != tensor.id()) continue;
    for (const int user : users_[value]) ops.push_back(&graph_.ops[user]);
  }
  return ops;
}

std::optional<ScaleFolder::Fold> ScaleFolder::find(int value, int channel_axis) const {
  const Graph::Op* op = graph_.producer(value);
  if (op == nullptr || users_[value].size() != 1) return {};
  if (const auto axis = axis_before(*op, channel_axis)) return find(op->inputs[0], *axis);
  return fold_into(*op, channel_axis);
}

/// Where the channels lie in the input of an op that passes a positive factor on.
std::optional<int> ScaleFolder::axis_before(const Graph::Op& op, int axis) const {
  if (named(op, {"relu", "leaky_relu", "dropout", "contiguous", "clone"})) return axis;
  if (op.name == "permute") return op.attributes.shape("dims")[axis];
  const Shape& after = graph_.values[op.output].shape;
  if (op.name.ends_with("_pool")) {
    const char* sizes = op.attributes.has("kernel_size") ? "kernel_size" : "output_size";
    if (axis < after.size() - op.attributes.shape(sizes).size()) return axis;
  } else if (op.name == "mean") {
    const Shape& dims = op.attributes.shape("dims");
    if (!dims.empty() && *std::min_element(dims.begin(), dims.end()) > axis) return axis;
  } else if (op.name == "reshape") {
    const Shape& before = graph_.values[op.inputs[0]].shape;
    if (axis < before.size() && before.slice(0, axis + 1) == after.slice(0, axis + 1)) return axis;
  }
  return {};
}

/// These ops take a weight and a bias after their input, and their result is linear in the two.
std::optional<ScaleFolder::Fold> ScaleFolder::fold_into(const Graph::Op& op, int axis) const {
  const int rank = graph_.values[op.output].shape.size();
  int channels = 1;
  int weight_axis = 0;
  if (op.name == "convolution") {
    channels = rank - 1 - op.attributes.shape("stride").size();
    weight_axis = static_cast<int>(op.attributes.integer("transposed"));
    if (weight_axis == 1 && op.attributes.integer("groups") != 1) return {};
  } else if (named(op, {"linear", "layer_norm", "rms_norm"})) {
    channels = rank - 1;
    if (op.name != "linear" && op.attributes.integer("axes") != 1) return {};
  } else if (!named(op, {"batch_norm", "group_norm", "instance_norm"})) {
    return {};
  }
  if (axis != channels || op.inputs[1] == Graph::none) return {};
  Fold fold{op.path, {}};
  for (const int position : {1, 2}) {
    if (op.inputs[position] == Graph::none) continue;
    const Tensor tensor = graph_.constant(op.inputs[position]);
    const bool is_own = tensor.defined() && ops_using(tensor).size() == 1 &&
                        std::count(parameter_ids_.begin(), parameter_ids_.end(), tensor.id()) > 0;
    if (!is_own) return {};
    fold.tensors.emplace_back(tensor, position == 1 ? weight_axis : 0);
  }
  return fold;
}

}  // namespace stepgrad::quant
