// The part of lowering that leaves values in float.
#include <algorithm>
#include <stepgrad/quant/convert/lowering.hpp>
#include <stepgrad/quant/graph/roles.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/quantizers/dynamic.hpp>

namespace stepgrad::quant {
namespace {

using namespace integer;

bool quantizes(const Graph::Op* op) {
  return op != nullptr && named(*op, {"fake_quantize", "dynamic_fake_quantize"});
}

/// Whether a constant only picks elements of a quantized one, so that the codes of that are enough.
bool is_taken_from_codes(const Graph& graph, const Graph::Op* op) {
  if (op == nullptr ||
      !named(*op, {"permute", "slice", "reshape", "contiguous", "detach", "embedding"}))
    return false;
  const Graph::Op* source = graph.producer(op->inputs[op->name == "embedding" ? 1 : 0]);
  return quantizes(source) || is_taken_from_codes(graph, source);
}

/// A constant may be expanded over the batch, as a class token is, so it is stored as it was
/// before.
bool is_expanded(const Graph::Op* op) { return op != nullptr && op->name == "expand"; }

}  // namespace

Grid Lowering::recorded_grid(const Graph::Op& op) const {
  const auto input = [&](int i) { return graph_.constant(op.inputs[i]); };
  return op.name == "fake_quantize" ? grid_of(op.attributes, input(1), input(2))
                                    : as_used(dynamic_grid(input(0), op.attributes));
}

int Lowering::add_float_layer(Operation operation, std::vector<int> inputs, int value) {
  const Graph::Value& recorded = graph_.values[value];
  const Graph::Op* op = graph_.producer(value);
  builder.name = op != nullptr ? op->path : "";
  return builder.add(std::move(operation), std::move(inputs), {{}, {}, recorded.dtype},
                     recorded.shape, recorded.order);
}

std::string Lowering::why_float(int program_value) const {
  const int value = std::find_if(floats_.begin(), floats_.end(), [&](const auto& entry) {
                      return entry.second == program_value;
                    })->first;
  if (const auto refusal = refusals_.find(value); refusal != refusals_.end())
    return refusal->second;
  if (!graph_.varies(value)) return "it gives a constant to a float part";
  return role_of(graph_, *graph_.producer(value)) == Role::no_integer_form
             ? "the op has no integer form"
             : "it is not between quantizers";
}

int Lowering::dequantized(int codes, int value) {
  return add_float_layer(Dequantize{}, {codes}, value);
}

int Lowering::floats_of(int value) {
  if (value == Graph::none) return value;
  if (const auto known = floats_.find(value); known != floats_.end()) return known->second;
  const Graph::Op* op = graph_.producer(value);
  int result = 0;
  if (op != nullptr && op->name == "straight_through") {
    result = floats_of(op->inputs[1]);  // The first input only takes the gradient.
  } else if (!graph_.varies(value) && quantizes(op)) {
    const Grid grid = recorded_grid(*op);
    result =
        add_float_layer(Constant{quantize(graph_.constant(op->inputs[0]), grid), grid}, {}, value);
  } else if (!graph_.varies(value) && !is_taken_from_codes(graph_, op) && !is_expanded(op)) {
    result = add_float_layer(Constant{graph_.constant(value).detach().clone(), {}}, {}, value);
  } else if (const auto codes = quantizes(op) ? codes_of(value) : std::nullopt) {
    result = dequantized(*codes, value);
  } else {
    std::vector<int> inputs;
    for (const int input : op->inputs) inputs.push_back(floats_of(input));
    result = add_float_layer(FloatOp{op->name, op->attributes}, std::move(inputs), value);
  }
  return floats_[value] = result;
}

}  // namespace stepgrad::quant
