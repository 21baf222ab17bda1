#include <algorithm>
#include <limits>
#include <stepgrad/quant/graph/roles.hpp>

namespace stepgrad::quant {
namespace {

bool is_arithmetic(const Graph::Op& op) { return named(op, {"add", "sub", "mul", "div"}); }

bool is_unary_function(const Graph::Op& op) {
  return named(
      op, {"abs",  "ceil",  "cos",      "erf",        "exp",    "floor", "gelu",    "leaky_relu",
           "log",  "log1p", "log2",     "reciprocal", "round",  "rsqrt", "sigmoid", "sign",
           "silu", "sin",   "softplus", "sqrt",       "square", "tanh",  "trunc"});
}

/// Whether `part` broadcasts to `whole`, which has the same rank.
bool within(const Shape& part, const Shape& whole) {
  return std::equal(part.begin(), part.end(), whole.begin(), whole.end(),
                    [](int64_t a, int64_t b) { return a == 1 || a == b; });
}

Shape without_batch(Shape shape) {
  if (!shape.empty()) shape[0] = 1;
  return shape;
}

/// The shape of an affine op's constants, at the rank of its result.
Shape constant_shape(const Graph& graph, const Graph::Op& op) {
  const Shape& result = graph.values[op.output].shape;
  if (op.name == "batch_norm") return only_axis(result, 1);
  Shape shape = Shape::filled(result.size(), 1);
  for (const int input : op.inputs) {
    if (!graph.varies(input)) shape = broadcast_shapes(op.name, shape, graph.values[input].shape);
  }
  return shape;
}

bool is_affine(const Graph& graph, const Graph::Op& op, const std::vector<int>& varying) {
  const Shape& result = graph.values[op.output].shape;
  if (varying.size() != 1 || graph.values[varying[0]].shape != result) return false;
  if (op.name == "batch_norm")
    return graph.varies(op.inputs[0]) && op.attributes.integer("training") == 0;
  if (op.name == "div" && graph.varies(op.inputs[1])) return false;
  return (is_arithmetic(op) || op.name == "neg") &&
         within(constant_shape(graph, op), without_batch(result));
}

/// A mean or sum over all the spatial axes is a global average pool.
bool reduces_space(const Graph& graph, const Graph::Op& op) {
  if (!named(op, {"mean", "sum"})) return false;
  const Shape& dims = op.attributes.shape("dims");
  const int rank = graph.values[op.inputs[0]].shape.size();
  const bool spatial = dims.size() == rank - 2 &&
                       std::all_of(dims.begin(), dims.end(), [](auto axis) { return axis >= 2; });
  return rank >= 3 && rank <= 5 && spatial;
}

}  // namespace

bool named(const Graph::Op& op, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), op.name) != names.end();
}

Shape only_axis(const Shape& shape, int axis) {
  Shape result = Shape::filled(shape.size(), 1);
  result[axis] = shape[axis];
  return result;
}

std::vector<int> varying_inputs(const Graph& graph, const Graph::Op& op) {
  std::vector<int> varying = op.inputs;
  std::erase_if(varying, [&](int value) { return !graph.varies(value); });
  return varying;
}

bool is_pointwise(const Graph& graph, const Graph::Op& op) {
  const bool by_element = is_arithmetic(op) || is_unary_function(op) ||
                          named(op, {"neg", "pow", "maximum", "minimum", "relu", "hardtanh",
                                     "clamp", "where", "gt", "ge", "lt", "le"});
  return by_element && std::all_of(op.inputs.begin(), op.inputs.end(), [&](int value) {
           if (value == Graph::none) return true;
           const Shape& shape = graph.values[value].shape;
           return graph.varies(value) ? shape == graph.values[op.output].shape : shape.numel() == 1;
         });
}

bool scales_model_input(const Graph& graph, const Graph::Op& op) {
  return op.name == "mul" && op.site.starts_with("hook_") && graph.varies(op.inputs[0]) &&
         graph.producer(op.inputs[0]) == nullptr && role_of(graph, op) == Role::affine &&
         graph.values[op.inputs[1]].dtype == float32;
}

std::pair<double, double> clamp_bounds(const Graph::Op& op) {
  if (op.name == "relu") return {0, std::numeric_limits<double>::infinity()};
  const double high = op.attributes.real("max");
  return {std::min(op.attributes.real("min"), high), high};
}

Role role_of(const Graph& graph, const Graph::Op& op) {
  const std::vector<int> varying = varying_inputs(graph, op);
  const bool first_only = varying.size() == 1 && varying[0] == op.inputs[0];
  if (first_only) {
    if (named(op, {"reshape", "permute", "slice", "contiguous", "clone", "detach"}))
      return Role::move;
    if (op.name == "dropout" && op.attributes.integer("training") == 0) return Role::move;
    if (op.name == "embedding") return Role::embedding;
  }
  // Only floats are ever quantized.
  if (std::any_of(varying.begin(), varying.end(),
                  [&](int v) { return graph.values[v].dtype != float32; })) {
    return Role::no_integer_form;
  }
  if (first_only) {
    if (op.name == "fake_quantize") return Role::quantizer;
    if (named(op, {"linear", "convolution"})) return Role::product;
    if (op.name == "matmul" && graph.values[op.inputs[1]].shape.size() == 2) return Role::product;
    if (named(op, {"relu", "hardtanh", "clamp"}) && op.inputs.size() == 1) return Role::clamp;
    if (named(op, {"max_pool", "adaptive_max_pool"})) return Role::max_pool;
    if (named(op, {"avg_pool", "adaptive_avg_pool", "layer_norm", "group_norm", "instance_norm"}) ||
        reduces_space(graph, op)) {
      return Role::combine;
    }
    if (op.name == "pad" && op.attributes.integer("mode") == 0 &&
        op.attributes.real("value") == 0 &&
        std::none_of(op.attributes.shape("pad").begin(), op.attributes.shape("pad").end(),
                     [](int64_t amount) { return amount < 0; }))
      return Role::move;
  }
  if (is_affine(graph, op, varying)) return Role::affine;
  if (varying.size() == op.inputs.size() && named(op, {"add", "sub", "mul", "cat"}))
    return Role::combine;
  return varying.size() == 1 && is_pointwise(graph, op) ? Role::elementwise : Role::no_integer_form;
}

Folding::Folding(const Shape& shape)
    : finest_(without_batch(shape)), needed_(Shape::filled(shape.size(), 1)) {}

Folding::Folding(const Graph& graph, const Graph::Op& op) : Folding(graph.values[op.output].shape) {
  if (named(op, {"linear", "matmul"})) {
    needed_ = finest_ = only_axis(graph.values[op.output].shape, finest_.size() - 1);
  } else if (op.name == "convolution") {
    needed_ = finest_ = only_axis(finest_, 1);
  } else if (named(op, {"avg_pool", "adaptive_avg_pool", "mean", "sum"})) {
    finest_ = only_axis(finest_, 1);
  } else if (named(op, {"embedding", "layer_norm", "group_norm", "instance_norm"})) {
    finest_ = needed_;
  }
}

bool Folding::accept(const Graph& graph, const Graph::Op& op) {
  const Role role = role_of(graph, op);
  if (role == Role::affine) {
    const Shape constants = constant_shape(graph, op);
    if (!within(constants, finest_)) return false;
    needed_ = broadcast_shapes(op.name, needed_, constants);
  } else if (role == Role::max_pool) {
    if (!within(needed_, only_axis(finest_, 1))) return false;
    finest_ = only_axis(finest_, 1);
  }
  return role == Role::affine || role == Role::max_pool || role == Role::clamp;
}

}  // namespace stepgrad::quant
