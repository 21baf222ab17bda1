#include <algorithm>
#include <stepgrad/core.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/module/path.hpp>
#include <stepgrad/quant/convert/convert.hpp>
#include <stepgrad/quant/convert/lowering.hpp>
#include <stepgrad/quant/graph/recorder.hpp>
#include <stepgrad/quant/integer/replay.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

namespace stepgrad::quant {
namespace {

using integer::Layer;
using integer::Program;

// What differs between recordings at these two sizes depends on the batch. Neither is 1, which
// broadcasting and squeeze treat in a way of its own.
constexpr int64_t small_batch = 2;
constexpr int64_t large_batch = 3;

struct FusionScope {
  bool previous = is_fusion_enabled();
  FusionScope() { set_fusion_enabled(true); }
  FusionScope(const FusionScope&) = delete;
  FusionScope& operator=(const FusionScope&) = delete;
  ~FusionScope() { set_fusion_enabled(previous); }
};

Graph record_at(nn::Module& model, const Example& example, int64_t batch) {
  std::vector<Tensor> inputs;
  for (const Tensor& x : example) {
    Shape shape = x.shape();
    shape[0] = batch;
    inputs.push_back(x.narrow(0, 0, 1).expand(shape).contiguous());
    // Other data too, so that a constant that was made from the data shows.
    if (batch == large_batch && is_floating_point(x.dtype()))
      inputs.back() = inputs.back() * 0.75 + 0.125;
  }
  return record(model, inputs);
}

/// The graph's lowering, without the layers that the output does not need.
Program lower(const Graph& graph, std::vector<std::string>& float_parts) {
  Lowering lowering(graph);
  const auto codes = lowering.output_codes_of(graph.output);
  const int output =
      codes ? lowering.dequantized(*codes, graph.output) : lowering.floats_of(graph.output);
  const Program& all = lowering.builder.program;

  std::vector<bool> needed(all.values.size());
  needed[output] = true;
  for (auto layer = all.layers.rbegin(); layer != all.layers.rend(); ++layer) {
    for (const int input : layer->inputs) {
      if (input >= 0 && needed[layer->output]) needed[input] = true;
    }
  }
  Program program;
  std::vector<int> renumbered(all.values.size());
  const auto keep = [&](int value) {
    program.values.push_back(all.values[value]);
    return renumbered[value] = static_cast<int>(program.values.size()) - 1;
  };
  for (const int input : all.inputs) program.inputs.push_back(keep(input));
  for (Layer layer : all.layers) {
    if (!needed[layer.output]) continue;
    if (const auto* op = std::get_if<integer::FloatOp>(&layer.operation)) {
      const std::string place = fmt::format("{} ({})", nn::describe_path(layer.name), op->name);
      STEPGRAD_CHECK(integer::can_replay(op->name), Error,
                     "convert: {} cannot be stored in a model; write it with other ops", place);
      float_parts.push_back(fmt::format("{}: {}", place, lowering.why_float(layer.output)));
    }
    for (int& input : layer.inputs) input = input < 0 ? input : renumbered[input];
    layer.output = keep(layer.output);
    program.layers.push_back(std::move(layer));
  }
  program.output = renumbered[output];
  return program;
}

bool same_values(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && allclose(a, b, 0, 0, true);
}

/// For two layers of one kind.
bool same_constants(const Layer& a, const Layer& b) {
  if (const auto* constant = std::get_if<integer::Constant>(&a.operation)) {
    const auto& other = std::get<integer::Constant>(b.operation);
    return same_values(constant->tensor, other.tensor) &&
           (constant->grid && other.grid
                ? same_values(constant->grid->scale, other.grid->scale) &&
                      same_values(constant->grid->zero_point, other.grid->zero_point)
                : !constant->grid && !other.grid);
  }
  if (const auto* quantize = std::get_if<integer::Quantize>(&a.operation)) {
    const auto& other = std::get<integer::Quantize>(b.operation).factor;
    return quantize->factor && other ? same_values(*quantize->factor, *other)
                                     : !quantize->factor && !other;
  }
  if (const Codes* weight = a.weight()) {
    if (!equal(weight->bytes, b.weight()->bytes) || weight->zero != b.weight()->zero) return false;
  }
  if (const auto* op = std::get_if<integer::FloatOp>(&a.operation)) {
    const auto& other = std::get<integer::FloatOp>(b.operation);
    return op->name == other.name &&
           (op->attributes == other.attributes || op->name == "reshape" || op->name == "expand");
  }
  if (const auto* slice = std::get_if<integer::Slice>(&a.operation))
    return slice->start == std::get<integer::Slice>(b.operation).start;
  if (const auto* table = std::get_if<integer::LookupTable>(&a.operation))
    return table->entries == std::get<integer::LookupTable>(b.operation).entries;
  return a.requantization() == nullptr || *a.requantization() == *b.requantization();
}

/// Turns a value's shape into that at batch size 1, if one axis at most is in proportion to the
/// batch.
bool free_batch_axis(integer::Value& value, const integer::Value& larger) {
  if (value.shape.size() != larger.shape.size() || value.scale != larger.scale ||
      value.zero != larger.zero)
    return false;
  value.batch_axis = -1;
  for (int axis = 0; axis < value.shape.size(); ++axis) {
    if (value.shape[axis] == larger.shape[axis]) continue;
    if (value.batch_axis >= 0 ||
        value.shape[axis] * large_batch != larger.shape[axis] * small_batch)
      return false;
    value.batch_axis = axis;
    value.shape[axis] /= small_batch;
  }
  return true;
}

void free_batch(Program& program, const Program& larger) {
  for (const int input : program.inputs)
    free_batch_axis(program.values[input], larger.values[input]);
  for (size_t i = 0; i < program.layers.size(); ++i) {
    const Layer& layer = program.layers[i];
    const Layer& other = larger.layers[std::min(i, larger.layers.size() - 1)];
    integer::Value& output = program.values[layer.output];
    const bool alike = program.layers.size() == larger.layers.size() &&
                       layer.operation.index() == other.operation.index() &&
                       layer.inputs == other.inputs && same_constants(layer, other) &&
                       free_batch_axis(output, larger.values[other.output]);
    STEPGRAD_CHECK(alike, Error,
                   "convert: what {} does ({}) depends on the batch size or on the data; keep the "
                   "batch on axis 0, and let constants broadcast over it",
                   nn::describe_path(layer.name), layer.kind());
  }
}

}  // namespace

IntegerModel convert(nn::Module& model, const ConvertOptions& options) {
  const Preparation& preparation = Preparation::of(model, "convert");
  const Example& example = options.example.empty() ? preparation.example : options.example;
  STEPGRAD_CHECK(example.is_usable(), ValueError,
                 "convert: it needs an example batch that is not empty; give one in the options, "
                 "or to prepare");
  const Unobserved unobserved;
  const FusionScope fusion;
  std::vector<std::string> float_parts;
  Program program = lower(record_at(model, example, small_batch), float_parts);
  if (!float_parts.empty() && !options.allow_float) {
    std::string list;
    for (const std::string& part : float_parts) list += "\n  " + part;
    throw Error(
        "convert: these parts have no integer form; change them, or set allow_float to keep them "
        "in float:" +
        list);
  }
  free_batch(program, lower(record_at(model, example, large_batch), float_parts));
  program.labels = options.labels;
  return IntegerModel(std::move(program));
}

}  // namespace stepgrad::quant
