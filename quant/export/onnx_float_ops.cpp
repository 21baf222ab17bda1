// The float parts that have an ONNX form, by the name of their op.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/export/onnx_writer.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/integer/real_map.hpp>
#include <stepgrad/quant/integer/replay.hpp>

namespace stepgrad::quant::onnx {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Recorded : Attributes {
  Writer& w;
  const Layer& layer;
  const Value& output;

  bool given(size_t i) const { return i < layer.inputs.size() && layer.inputs[i] >= 0; }
  const Value& input(size_t i = 0) const { return w.program.values[layer.inputs[i]]; }
  /// An input in this dtype, because ONNX promotes nothing.
  Name as(DType dtype, size_t i) const {
    if (!given(i)) return {};
    const Name name = w.real_of(layer.inputs[i]);
    return input(i).dtype == dtype ? name : w.node("Cast", {name}, {{"to", element_type(dtype)}});
  }
  Name x(size_t i = 0) const { return as(output.dtype, i); }
  std::vector<Name> all() const {
    std::vector<Name> names(layer.inputs.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = x(i);
    return names;
  }
  Name number(double value) const {
    return w.constant(scalar_tensor(value, float64).to(output.dtype));
  }
  Name list(std::string_view name) const {
    return w.integers({shape(name).begin(), shape(name).end()});
  }
  /// `y * weight + bias`, with inputs 1 and 2 along the channels or along the last axes.
  Name scaled(Name y, bool by_channel) const {
    for (const size_t i : {1, 2}) {
      if (!given(i)) continue;
      std::vector<int64_t> sizes(output.shape.size() - 1, 1);
      if (by_channel) sizes[0] = -1;
      y = w.node(i == 1 ? "Mul" : "Add",
                 {y, by_channel ? w.node("Reshape", {x(i), w.integers(sizes)}) : x(i)});
    }
    return y;
  }
  int64_t last_axes_size() const {
    const int rank = output.shape.size();
    return output.shape.slice(rank - static_cast<int>(integer("axes")), rank).numel();
  }
};

using Call = const Recorded&;

Name same(Call c) { return c.x(); }

Name compare(Call c, const char* op) {
  const DType wider = std::clamp(promote_types(c.input(0).dtype, c.input(1).dtype), int32, float32);
  return c.w.node(op, {c.as(wider, 0), c.as(wider, 1)});
}

Name reduce(Call c, const char* op) {
  return c.w.node(op, {c.x(), c.list("dims")}, {{"keepdims", c.integer("keepdim")}});
}

Name arg_extreme(Call c, const char* op) {
  STEPGRAD_CHECK(c.has("dim"), Error, "it has an ONNX form only along one axis; give it a dim");
  return c.w.node(op, {c.as(c.input().dtype, 0)},
                  {{"axis", c.integer("dim")}, {"keepdims", c.integer("keepdim")}});
}

Name clamp(Call c) {
  const Name low = c.has("min") ? c.number(c.real("min")) : c.x(1);
  const Name high = c.has("min") ? c.number(c.real("max")) : c.x(2);
  const Name y = low.empty() ? c.x() : c.w.node("Max", {c.x(), low});
  return high.empty() ? y : c.w.node("Min", {y, high});
}

Name softplus(Call c) {
  const Name beta = c.number(c.real("beta"));
  const Name scaled = c.w.node("Mul", {c.x(), beta});
  return c.w.node("Where", {c.w.node("Greater", {scaled, c.number(c.real("threshold"))}), c.x(),
                            c.w.node("Div", {c.w.node("Softplus", {scaled}), beta})});
}

Name pad(Call c) {
  static constexpr std::array modes{"constant", "reflect", "edge", "wrap"};
  const Shape& given = c.shape("pad");
  const int64_t rank = c.output.shape.size();
  std::vector<int64_t> amounts(2 * rank);
  for (int i = 0; i < given.size(); ++i) amounts[i % 2 * rank + rank - 1 - i / 2] = given[i];
  return c.w.node("Pad", {c.x(), c.w.integers(amounts), c.number(c.real("value"))},
                  {{"mode", modes[wrap_axis("pad", c.integer("mode"), modes.size())]}});
}

/// Null if input `i` is computed.
const integer::Constant* stored(Call c, size_t i) {
  const Layer* source = c.w.program.producer(c.layer.inputs[i]);
  return source != nullptr ? std::get_if<integer::Constant>(&source->operation) : nullptr;
}

/// ONNX Runtime rounds the input of a product to 8 bits when it sees a quantized weight that lies
/// as [in, out]. This Max changes no number, and hides the weight.
Name hidden_weight(Call c) {
  if (c.input(1).batch_axis >= 0 || c.output.dtype != float32) return c.x(1);
  return c.w.node("Max", {c.x(1), c.number(-infinity)});
}

Name linear(Call c) {
  const integer::Constant* weight = stored(c, 1);
  const bool by_rows =
      weight != nullptr && (!weight->grid || weight->grid->granularity.axis.value_or(0) == 0);
  const Name y = c.w.linear(c.x(), by_rows ? c.x(1) : hidden_weight(c), {}, c.input(), c.output);
  return c.given(2) ? c.w.node("Add", {y, c.x(2)}) : y;  // A float bias in Gemm would stop fusion.
}

template <Pool kind>
Name pooled(Call c) {
  return c.w.pool(kind, c.x(), integer::pooling_of(c), c.input(), c.output);
}

Name batch_norm(Call c) {
  STEPGRAD_CHECK(c.integer("training") == 0, Error,
                 "it uses the batch's own statistics; let it track running ones");
  const auto or_else = [&](size_t i, double value) {
    return c.given(i) ? c.x(i) : c.w.constant(full({c.output.shape[1]}, value, c.output.dtype));
  };
  return c.w.node("BatchNormalization", {c.x(), or_else(1, 1), or_else(2, 0), c.x(3), c.x(4)},
                  {{"epsilon", c.real("eps")}});
}

Name group_norm(Call c) {
  const int64_t size = c.output.shape.example_size() / c.integer("groups");
  return c.scaled(c.w.normalize(c.x(), size, c.real("eps"), c.output), true);
}

Name rms_norm(Call c) {
  std::vector<int64_t> axes(c.integer("axes"));
  for (int64_t i = 0; i < std::ssize(axes); ++i) axes[i] = i - std::ssize(axes);
  const Name power = c.w.node("ReduceMean", {c.w.node("Mul", {c.x(), c.x()}), c.w.integers(axes)});
  const Name root = c.w.node("Sqrt", {c.w.node("Add", {power, c.number(c.real("eps"))})});
  return c.scaled(c.w.node("Div", {c.x(), root}), false);
}

Name attention(Call c) {
  Writer& w = c.w;
  const int rank = c.input(1).shape.size();
  Shape swapped = memory_order(rank, MemoryFormat::contiguous);
  std::swap(swapped[rank - 2], swapped[rank - 1]);
  Name scores = w.node("MatMul", {w.node("Mul", {c.x(), c.number(c.real("scale"))}),
                                  w.node("Transpose", {c.x(1)}, {{"perm", swapped}})});
  if (c.given(3)) {
    scores = c.input(3).dtype == bool_
                 ? w.node("Where", {c.as(bool_, 3), scores, c.number(-infinity)})
                 : w.node("Add", {scores, c.x(3)});
  }
  if (c.integer("is_causal") != 0) {
    const Name all =
        w.node("Expand", {c.number(-infinity), w.node("Shape", {scores}, {{"start", -2}})});
    scores = w.node("Add", {scores, w.node("Trilu", {all, w.constant(scalar_tensor(1, int64))})});
  }
  Name weights = w.node("Softmax", {scores}, {{"axis", -1}});
  if (c.given(3)) {  // A query with every key masked gives zeros, and not NaN.
    const Name best = w.node("ReduceMax", {scores, w.integers({-1})});
    weights = w.node("Where", {w.node("Equal", {best, c.number(-infinity)}), c.number(0), weights});
  }
  return w.node("MatMul", {weights, c.x(2)});
}

Name fake_quantize(Call c) {
  const integer::Constant *scale = stored(c, 1), *zero_point = stored(c, 2);
  STEPGRAD_CHECK(scale != nullptr && zero_point != nullptr, Error,
                 "its grid depends on the data; use an observed or learned quantizer");
  const Grid grid = grid_of(c, scale->tensor, zero_point->tensor);
  STEPGRAD_CHECK(!grid.granularity.axis && !grid.float_zero_point && grid.range.bits() <= 16, Error,
                 "an activation's grid must be per tensor, of at most 16 bits, with an integer "
                 "zero point");
  const Value target = integer::value_on(grid);
  return c.w.quantize(c.w.snap(c.w.fence(c.x(), target), target), c.layer.output, target);
}

/// Ops that ONNX has with the same inputs and no attributes.
const std::map<std::string, const char*> renamed{
    {"abs", "Abs"},       {"add", "Add"},        {"ceil", "Ceil"},
    {"cos", "Cos"},       {"div", "Div"},        {"erf", "Erf"},
    {"exp", "Exp"},       {"floor", "Floor"},    {"log", "Log"},
    {"maximum", "Max"},   {"minimum", "Min"},    {"mul", "Mul"},
    {"neg", "Neg"},       {"pow", "Pow"},        {"reciprocal", "Reciprocal"},
    {"relu", "Relu"},     {"round", "Round"},    {"sigmoid", "Sigmoid"},
    {"sign", "Sign"},     {"sin", "Sin"},        {"sqrt", "Sqrt"},
    {"sub", "Sub"},       {"tanh", "Tanh"},      {"logical_and", "And"},
    {"logical_or", "Or"}, {"logical_not", "Not"}};
const std::map<std::string, const char*> comparisons{{"eq", "Equal"},
                                                     {"lt", "Less"},
                                                     {"le", "LessOrEqual"},
                                                     {"gt", "Greater"},
                                                     {"ge", "GreaterOrEqual"}};
const std::map<std::string, const char*> reductions{
    {"sum", "ReduceSum"},  {"mean", "ReduceMean"}, {"amax", "ReduceMax"},
    {"amin", "ReduceMin"}, {"prod", "ReduceProd"}, {"logsumexp", "ReduceLogSumExp"}};

const std::map<std::string, Name (*)(Call)> composed{
    {"square",
     [](Call c) {
       return c.w.node("Mul", {c.x(), c.x()});
     }},
    {"rsqrt", [](Call c) { return c.w.node("Reciprocal", {c.w.node("Sqrt", {c.x()})}); }},
    {"silu",
     [](Call c) {
       return c.w.node("Mul", {c.x(), c.w.node("Sigmoid", {c.x()})});
     }},
    {"gelu",
     [](Call c) {
       return c.w.node("Gelu", {c.x()},
                       {{"approximate", c.integer("approximate") != 0 ? "tanh" : "none"}});
     }},
    {"leaky_relu",
     [](Call c) {
       return c.w.node("LeakyRelu", {c.x()}, {{"alpha", c.real("negative_slope")}});
     }},
    {"softplus", softplus},
    {"hardtanh", clamp},
    {"clamp", clamp},
    {"softmax",
     [](Call c) {
       return c.w.node("Softmax", {c.x()}, {{"axis", c.integer("dim")}});
     }},
    {"log_softmax",
     [](Call c) {
       return c.w.node("LogSoftmax", {c.x()}, {{"axis", c.integer("dim")}});
     }},
    {"ne", [](Call c) { return c.w.node("Not", {compare(c, "Equal")}); }},
    {"where",
     [](Call c) {
       return c.w.node("Where", {c.as(bool_, 0), c.x(1), c.x(2)});
     }},
    {"masked_fill",
     [](Call c) {
       return c.w.node("Where", {c.as(bool_, 1), c.number(c.real("value")), c.x()});
     }},
    {"argmax", [](Call c) { return arg_extreme(c, "ArgMax"); }},
    {"argmin", [](Call c) { return arg_extreme(c, "ArgMin"); }},

    {"clone", same},
    {"contiguous", same},
    {"detach", same},
    {"dropout", same},
    {"to", same},
    {"straight_through", [](Call c) { return c.x(1); }},
    {"reshape", [](Call c) { return c.w.reshape(c.x(), c.output); }},
    {"expand", [](Call c) { return c.w.expand(c.x(), c.output); }},
    {"permute",
     [](Call c) {
       return c.w.node("Transpose", {c.x()}, {{"perm", c.shape("dims")}});
     }},
    {"slice",
     [](Call c) {
       return c.w.slice(c.x(),
                        {static_cast<int>(c.integer("dim")), c.integer("start"), c.integer("step")},
                        c.output);
     }},
    {"cat",
     [](Call c) {
       return c.w.node("Concat", c.all(), {{"axis", c.integer("dim")}});
     }},

    {"pad", pad},
    {"index_select", [](Call c) { return c.w.gather(c.x(), c.layer.inputs[1], c.integer("dim")); }},
    {"embedding", [](Call c) { return c.w.gather(c.x(1), c.layer.inputs[0], 0); }},

    {"linear", linear},
    {"matmul",
     [](Call c) {
       return c.w.node("MatMul", {c.x(), hidden_weight(c)});
     }},
    {"convolution",
     [](Call c) {
       return c.w.convolution(c.x(), c.x(1), c.x(2), c.input(1).shape,
                              integer::convolution_options(c), c.integer("transposed") != 0);
     }},
    {"max_pool", pooled<Pool::max>},
    {"adaptive_max_pool", pooled<Pool::max>},
    {"avg_pool", pooled<Pool::avg>},
    {"adaptive_avg_pool", pooled<Pool::avg>},
    {"batch_norm", batch_norm},
    {"layer_norm",
     [](Call c) {
       return c.scaled(c.w.normalize(c.x(), c.last_axes_size(), c.real("eps"), c.output), false);
     }},
    {"group_norm", group_norm},
    {"instance_norm", group_norm},
    {"rms_norm", rms_norm},
    {"scaled_dot_product_attention", attention},
    {"fake_quantize", fake_quantize},
};

}  // namespace

Name write_float_op(Writer& writer, const Layer& layer) {
  const auto& [name, attributes] = std::get<integer::FloatOp>(layer.operation);
  const Recorded call{attributes, writer, layer, writer.program.values[layer.output]};
  const bool is_logic = name.starts_with("logical_");
  STEPGRAD_CHECK(call.output.dtype != float64 &&
                     (call.output.dtype != bool_ || is_logic || !renamed.contains(name)),
                 TypeError, "it computes in {}; convert its inputs with to(float32)",
                 to_string(call.output.dtype));
  if (renamed.contains(name)) return writer.node(renamed.at(name), call.all());
  if (comparisons.contains(name)) return compare(call, comparisons.at(name));
  if (reductions.contains(name)) return reduce(call, reductions.at(name));
  STEPGRAD_CHECK(composed.contains(name), Error,
                 "the op is not exported; write it with other ops, or apply it outside the model");
  return composed.at(name)(call);
}

}  // namespace stepgrad::quant::onnx
