// The ONNX forms of float parts without weights: arithmetic, reductions and moves.
#include <algorithm>
#include <map>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/export/onnx_float_call.hpp>

namespace stepgrad::quant::onnx {
namespace {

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

const FloatForms composed{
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

};

}  // namespace

Name write_float_op(Writer& writer, const Layer& layer) {
  const auto& [name, attributes] = std::get<integer::FloatOp>(layer.operation);
  const FloatCall call{attributes, writer, layer, writer.program.values[layer.output]};
  const bool is_logic = name.starts_with("logical_");
  STEPGRAD_CHECK(call.output.dtype != float64 &&
                     (call.output.dtype != bool_ || is_logic || !renamed.contains(name)),
                 TypeError, "it computes in {}; convert its inputs with to(float32)",
                 to_string(call.output.dtype));
  if (renamed.contains(name)) return writer.node(renamed.at(name), call.all());
  if (comparisons.contains(name)) return compare(call, comparisons.at(name));
  if (reductions.contains(name)) return reduce(call, reductions.at(name));
  if (float_layers().contains(name)) return float_layers().at(name)(call);
  STEPGRAD_CHECK(composed.contains(name), Error,
                 "the op is not exported; write it with other ops, or apply it outside the model");
  return composed.at(name)(call);
}

}  // namespace stepgrad::quant::onnx
