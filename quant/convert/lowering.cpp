#include <algorithm>
#include <stepgrad/core.hpp>
#include <stepgrad/quant/convert/fold.hpp>
#include <stepgrad/quant/convert/lowering.hpp>
#include <stepgrad/quant/graph/roles.hpp>
#include <stepgrad/quant/integer/replay.hpp>
#include <utility>

namespace stepgrad::quant {

using namespace integer;

namespace {

/// The grid, with the 0 that padding and ReLU bring in.
Value with_zero(Value grid) {
  grid.stride = 1;
  return grid;
}

}  // namespace

Lowering::Lowering(const Graph& graph) : graph_(graph) {
  for (const int input : graph.inputs) {
    const Graph::Value& value = graph.values[input];
    floats_[input] = builder.add_value(
        {value.shape, memory_order(value.shape.size(), MemoryFormat::contiguous), value.dtype});
    builder.program.inputs.push_back(floats_[input]);
  }
}

std::optional<int> Lowering::codes_of(int value) {
  if (const auto known = codes_.find(value); known != codes_.end()) return known->second;
  const std::optional<int> found = find_codes(value);
  return codes_[value] = found;
}

std::optional<int> Lowering::find_codes(int value) {
  const Graph::Op* op = graph_.producer(value);
  if (op == nullptr || !graph_.varies(value)) return {};
  if (op->name == "straight_through") return codes_of(op->inputs[1]);
  const Role role = role_of(graph_, *op);
  if (role == Role::quantizer) return lower_quantizer(*op);
  if (role != Role::move && role != Role::max_pool && op->name != "relu") return {};
  const auto input = codes_of(op->inputs[0]);
  if (!input) return {};
  if (role == Role::move) return lower_move(*op, *input);
  if (role == Role::max_pool) return lower_max_pool(*op, *input, scalar_tensor(false));
  builder.name = op->path;
  Sums sums = sums_of_codes(builder, *input);
  fold_into(sums.map, graph_, *op);
  return sums.emit(sums.map, with_zero(builder[*input]));
}

std::optional<int> Lowering::lower_quantizer(const Graph::Op& op) {
  const Grid grid = recorded_grid(op);
  if (grid.range.bits() > 8 || grid.granularity.axis || grid.float_zero_point) {
    refusals_[op.output] =
        "an activation's grid must be per tensor, of at most 8 bits, with an integer zero point";
    return {};
  }
  const Value target = value_on(grid);
  if (const auto rounded = round_to(target, op.inputs[0])) return rounded;
  const Graph::Op* source = graph_.producer(op.inputs[0]);
  const bool scaled = source != nullptr && scales_model_input(graph_, *source);
  const int floats = floats_of((scaled ? *source : op).inputs[0]);
  Quantize quantize;
  if (scaled) {
    quantize.factor = graph_.constant(source->inputs[1]).clone();
    while (quantize.factor->dim() < builder[floats].shape.size())
      quantize.factor = quantize.factor->unsqueeze(0);
  }
  builder.name = op.path;
  return builder.add(quantize, {floats}, target, builder[floats].shape, builder[floats].order);
}

std::optional<int> Lowering::output_codes_of(int value) {
  const auto own = codes_of(value);
  return own ? own : round_to({}, value);
}

std::optional<int> Lowering::round_to(const TargetGrid& grid, int value) {
  const Graph::Op* op = graph_.producer(value);
  if (op == nullptr || !graph_.varies(value)) return {};
  if (!codes_of(value) && role_of(graph_, *op) == Role::move) {
    const auto input = round_to(grid, op->inputs[0]);
    return input ? std::optional(lower_move(*op, *input)) : std::nullopt;
  }
  const auto folded = round_sums_to(grid, value);
  return folded ? folded : round_table_to(grid, value);
}

std::optional<Sums> Lowering::start_sums(int value) {
  const Graph::Op* op = graph_.producer(value);
  if (op == nullptr) return {};
  const Role role = role_of(graph_, *op);
  if (role != Role::product && role != Role::embedding && role != Role::combine) return {};
  std::vector<int> inputs;
  for (const int input : varying_inputs(graph_, *op)) {
    const auto codes = role == Role::embedding ? floats_of(input) : codes_of(input);
    if (!codes) {
      refusals_[value] = "its input is not quantized per tensor to at most 8 bits";
      return {};
    }
    inputs.push_back(*codes);
  }
  auto sums = sums_of(builder, graph_, *op, inputs);
  if (auto* found = std::get_if<Sums>(&sums)) return std::move(*found);
  refusals_[value] = std::get<Refusal>(sums).reason;
  return {};
}

std::optional<int> Lowering::round_sums_to(const TargetGrid& grid, int value) {
  // Back over what may fold, to codes or to an op that makes sums.
  std::vector<const Graph::Op*> chain;
  while (!codes_of(value) && graph_.producer(value) != nullptr) {
    const Graph::Op* op = graph_.producer(value);
    const Role role = role_of(graph_, *op);
    if (role != Role::affine && role != Role::clamp && role != Role::max_pool) break;
    chain.insert(chain.begin(), op);
    value = varying_inputs(graph_, *op)[0];
  }
  const auto codes = codes_of(value);
  if (!chain.empty()) builder.name = chain[0]->path;
  std::optional<Sums> sums = codes ? sums_of_codes(builder, *codes) : start_sums(value);
  if (!sums) return {};

  // Rounding keeps order, so max-pools can wait for the codes. What reverses the order after a
  // pool turns it into a min-pool.
  Folding folding =
      codes ? Folding(graph_.values[value].shape) : Folding(graph_, *graph_.producer(value));
  std::vector<std::pair<const Graph::Op*, Tensor>> pools;
  for (const Graph::Op* op : chain) {
    if (!folding.accept(graph_, *op)) return {};
    if (role_of(graph_, *op) == Role::max_pool) {
      pools.emplace_back(op, scalar_tensor(false));
      continue;
    }
    const Tensor reversed = fold_into(sums->map, graph_, *op);
    for (auto& pool : pools) pool.second = logical_xor(pool.second, reversed);
  }
  int result = 0;
  try {
    result = sums->emit(sums->map, grid ? *grid : fine_grid(sums->map.reach()));
  } catch (Error& error) {
    error.locate(builder.name.empty() ? "the model" : builder.name);
    throw;
  }
  for (const auto& [op, reversed] : pools) result = lower_max_pool(*op, result, reversed);
  return result;
}

Tensor Lowering::tabulate(int value, int& root, std::map<int, Tensor>& known) {
  if (!graph_.varies(value)) {
    const Tensor constant = graph_.constant(value);
    return constant.dtype() == bool_ ? constant.flatten() : constant.to(float64).flatten();
  }
  if (const auto found = known.find(value); found != known.end()) return found->second;
  if (const auto codes = codes_of(value)) {
    if (std::exchange(root, *codes) != Graph::none) return {};
    const Value grid = builder[root];
    return known[value] = ((arange(grid.top + 1) - grid.zero).to(float32) * grid.scale).to(float64);
  }
  const Graph::Op* op = graph_.producer(value);
  if (op == nullptr || !is_pointwise(graph_, *op)) return {};
  std::vector<Tensor> inputs;
  for (const int input : op->inputs) {
    inputs.push_back(input == Graph::none ? Tensor() : tabulate(input, root, known));
    if (input != Graph::none && !inputs.back().defined()) return {};
  }
  return known[value] = replay(op->name, inputs, op->attributes, {});
}

std::optional<int> Lowering::round_table_to(const TargetGrid& grid, int value) {
  int root = Graph::none;
  std::map<int, Tensor> known;
  const Tensor results = tabulate(value, root, known);
  if (!results.defined() || graph_.values[value].dtype != float32) return {};
  const Value target =
      grid ? *grid : fine_grid(amax(where(isfinite(results), abs(results), 0)).item());
  LookupTable table;
  for (const double result : results.to_vector<double>())
    table.entries.push_back(nearest_code(result, target));
  builder.name = graph_.producer(value)->path;
  return builder.add(std::move(table), {root}, target, builder[root].shape, builder[root].order);
}

int Lowering::lower_move(const Graph::Op& op, int input) {
  builder.name = op.path;
  const Value x = builder[input];
  const Shape& shape = graph_.values[op.output].shape;
  if (op.name == "permute") {
    const Shape& dims = op.attributes.shape("dims");
    Shape order = x.order;
    for (int64_t& axis : order) axis = std::find(dims.begin(), dims.end(), axis) - dims.begin();
    return builder.add(Permute{dims}, {input}, x, shape, order);
  }
  if (op.name == "slice") {
    const integer::Slice slice{static_cast<int>(op.attributes.integer("dim")),
                               op.attributes.integer("start"), op.attributes.integer("step")};
    return shape == x.shape ? input : builder.add(slice, {input}, x, shape, x.order);
  }
  if (op.name == "pad") {
    const Shape& amounts = op.attributes.shape("pad");
    Pad pad{Shape::filled(shape.size(), 0)};
    for (int i = 0; i < amounts.size(); i += 2) pad.before[shape.size() - 1 - i / 2] = amounts[i];
    return builder.add(pad, {input}, with_zero(x), shape, x.order);
  }
  return builder.reshape(input, shape);
}

int Lowering::lower_max_pool(const Graph::Op& op, int input, const Tensor& reversed) {
  builder.name = op.path;
  const Shape& shape = graph_.values[op.output].shape;
  const MaxPool pool{pooling_of(op.attributes),
                     reversed.expand(only_axis(shape, 1)).to_vector<uint8_t>()};
  const int source = builder.arrange(input, MemoryFormat::channels_last);
  return builder.add(pool, {source}, builder[input], shape,
                     memory_order(shape.size(), MemoryFormat::channels_last));
}

}  // namespace stepgrad::quant
