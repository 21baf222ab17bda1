#include <algorithm>
#include <cmath>
#include <numeric>
#include <stepgrad/core.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/convert/fold.hpp>
#include <stepgrad/quant/convert/sums.hpp>
#include <stepgrad/quant/graph/roles.hpp>
#include <stepgrad/quant/graph/sites.hpp>
#include <stepgrad/quant/integer/normalize.hpp>
#include <stepgrad/quant/integer/replay.hpp>
#include <stepgrad/quant/integer/weights.hpp>

namespace stepgrad::quant {
namespace {

using namespace integer;
using Result = std::variant<Sums, Refusal>;

// 255 times a factor this large, twice, still fits int32.
constexpr int32_t largest_factor = 1 << 22;

/// Sums that one layer makes from `inputs`.
template <class Kind>
Sums one_layer(Builder& builder, RealMap map, Kind kind, const std::vector<int>& inputs,
               const Shape& shape, const Shape& order) {
  return {std::move(map), [=, &builder, name = builder.name](const RealMap& final, Value grid) {
            grid.shape = shape;
            Kind finished = kind;
            finished.requantization = final.requantization(grid);
            builder.name = name;
            return builder.add(std::move(finished), inputs, grid, shape, order);
          }};
}

std::optional<Codes> usable_codes(const Tensor& weight, int channel_axis) {
  auto codes = codes_of(weight);
  if (!codes || codes->axis.value_or(channel_axis) != channel_axis) return {};
  codes->bytes = codes->bytes.contiguous();
  return codes;
}

/// Why the weight of a product or an embedding has no `usable_codes`.
Refusal unusable_weight(const Graph& graph, const Graph::Op& op) {
  const Graph::Op* source = graph.producer(op.inputs[1]);
  while (source != nullptr && named(*source, {"permute", "slice"}))
    source = graph.producer(source->inputs[0]);
  if (source != nullptr && !source->path.ends_with(quantizer_suffix)) {
    return {fmt::format(
        "its weight is computed by {}, which leaves it on no grid; do that to the parameter "
        "beforehand, or in a quantizer of your own, before its fake_quantize",
        describe(*source))};
  }
  return {
      "its weight is not on a uniform grid of at most 8 bits with integer zero points, per tensor "
      "or per output channel"};
}

Result product_sums(Builder& builder, const Graph& graph, const Graph::Op& op, int input) {
  const bool is_convolution = op.name == "convolution";
  Product product{{},
                  is_convolution ? convolution_options(op.attributes) : ConvOptions{},
                  is_convolution && op.attributes.integer("transposed") != 0,
                  {}};
  const Tensor weight = graph.constant(op.inputs[1]);
  const auto codes =
      usable_codes(op.name == "matmul" ? weight.t() : weight, product.transposed ? 1 : 0);
  if (!codes) return unusable_weight(graph, op);
  product.weight = *codes;

  const Shape& shape = graph.values[op.output].shape;
  const int axis = is_convolution ? 1 : shape.size() - 1;
  const Value x = builder[input];
  const std::vector<double> largest = largest_sums(product, x);
  std::vector<double> unit(shape[axis]);
  for (size_t c = 0; c < unit.size(); ++c) {
    unit[c] = static_cast<double>(x.scale) * codes->scale[c % codes->scale.size()];
    if (largest[c] > INT32_MAX) {
      return Refusal{fmt::format(
          "the sum for channel {} could reach {}, beyond int32; use fewer bits or split the layer",
          c, largest[c])};
    }
  }
  RealMap map(along(tensor(unit), shape.size(), axis), along(tensor(largest), shape.size(), axis));
  if (op.name != "matmul")
    map.then_affine({}, along(graph.constant(op.inputs[2]), shape.size(), axis));
  const MemoryFormat format =
      is_convolution ? MemoryFormat::channels_last : MemoryFormat::contiguous;
  return one_layer(builder, map, product, {builder.arrange(input, format)}, shape,
                   memory_order(shape.size(), format));
}

Result embedding_sums(Builder& builder, const Graph& graph, const Graph::Op& op, int indices) {
  const auto codes = usable_codes(graph.constant(op.inputs[1]), 0);
  if (!codes) return unusable_weight(graph, op);
  const Shape rows{codes->bytes.size(0)};
  return Sums{{tensor(codes->scale).expand(rows), scalar_tensor(codes->top)},
              [=, &builder, shape = graph.values[op.output].shape, name = builder.name](
                  RealMap final, Value grid) {
                for (Tensor* field : {&final.slope, &final.intercept, &final.low, &final.high})
                  *field = field->flatten();
                grid.shape = rows;
                builder.name = name;
                return builder.add(Embedding{*codes, final.requantization(grid)}, {indices}, grid,
                                   shape, memory_order(shape.size(), MemoryFormat::contiguous));
              }};
}

Sums binary_sums(Builder& builder, const Graph::Op& op, const Shape& shape,
                 const std::vector<int>& operands) {
  const Value a = builder[operands[0]];
  const Value b = builder[operands[1]];
  const Shape order = a.shape == shape   ? a.order
                      : b.shape == shape ? b.order
                                         : memory_order(shape.size(), MemoryFormat::contiguous);
  const std::vector<int> inputs{builder.arrange(operands[0], shape, order),
                                builder.arrange(operands[1], shape, order)};
  if (op.name == "mul") {
    const RealMap map(static_cast<double>(a.scale) * b.scale,
                      largest_magnitude(a) * largest_magnitude(b));
    return one_layer(builder, map, Multiply{}, inputs, shape, order);
  }
  const double unit = static_cast<double>(std::max(a.scale, b.scale)) / largest_factor;
  const double first = std::nearbyint(a.scale / unit);
  const double second = std::nearbyint(b.scale / unit);
  const Sum sum{
      {static_cast<int32_t>(first), static_cast<int32_t>(op.name == "sub" ? -second : second)}, {}};
  return one_layer(builder, {unit, first * largest_magnitude(a) + second * largest_magnitude(b)},
                   sum, inputs, shape, order);
}

/// Each part is brought to the output's grid by itself, with its share of the map.
Sums concatenated_sums(Builder& builder, int axis, const Shape& shape,
                       const std::vector<int>& parts) {
  double reach = 0;
  for (const int part : parts)
    reach = std::max(reach, builder[part].scale * largest_magnitude(builder[part]));
  return {{1, reach}, [=, &builder, name = builder.name](const RealMap& final, const Value& grid) {
            std::vector<int> rescaled;
            int64_t start = 0;
            for (const int part : parts) {
              builder.name = name;
              const Sums codes = sums_of_codes(builder, part);
              const int64_t length = builder[part].shape[axis];
              RealMap map = final.narrowed(shape.size(), axis, start, length);
              map.slope = map.slope * codes.map.slope;
              map.largest_sum = codes.map.largest_sum;
              rescaled.push_back(codes.emit(map, grid));
              start += length;
            }
            return builder.add(Concat{axis}, rescaled, grid, shape, builder[parts[0]].order);
          }};
}

Result average_sums(Builder& builder, const Graph& graph, const Graph::Op& op, int input) {
  const Value x = builder[input];
  const Shape& shape = graph.values[op.output].shape;
  const bool is_reduction = op.name == "mean" || op.name == "sum";
  Value pooled{shape, {}};
  if (is_reduction)
    pooled.shape = broadcast_shapes(op.name, only_axis(x.shape, 0), only_axis(x.shape, 1));
  AveragePool pool{pooling_of(op.attributes), 1, {}};
  const PoolWindows::Table table = *pool.pooling.windows(x, pooled).table();
  // A common multiple of the divisors makes every window's factor exact.
  int64_t numerator = 1;
  for (const int64_t divisor : table.divisors) {
    if (divisor > largest_factor) return Refusal{"it averages over more than 2^22 elements"};
    numerator = std::min<int64_t>(std::lcm(numerator, divisor), largest_factor);
  }
  pool.numerator = static_cast<int32_t>(numerator);
  const double unit = x.scale / static_cast<double>(op.name == "sum" ? 1 : numerator);
  Sums sums = one_layer(builder, {unit, 2 * static_cast<double>(numerator) * largest_magnitude(x)},
                        pool, {builder.arrange(input, MemoryFormat::channels_last)}, pooled.shape,
                        memory_order(x.shape.size(), MemoryFormat::channels_last));
  if (pooled.shape == shape) return sums;
  // The reduction dropped the spatial axes, so the map's constants lack them too.
  return Sums{sums.map, [=, &builder](RealMap final, const Value& grid) {
                for (Tensor* field : {&final.slope, &final.intercept, &final.low, &final.high})
                  *field = along(*field, x.shape.size(), 1);
                return builder.reshape(sums.emit(final, grid), shape);
              }};
}

Result normalized_sums(Builder& builder, const Graph& graph, const Graph::Op& op, int input) {
  const Value x = builder[input];
  const int rank = x.shape.size();
  const bool by_layer = op.name == "layer_norm";
  const int64_t group =
      by_layer ? x.shape.slice(rank - static_cast<int>(op.attributes.integer("axes")), rank).numel()
               : x.shape.example_size() / op.attributes.integer("groups");
  if (group > max_normalized_group) return Refusal{"it normalizes more than 2^22 elements at once"};
  auto [normalize, map] = plan_normalize(x, group, op.attributes.real("eps"));
  const auto part = [&](int i) {
    return by_layer ? graph.constant(op.inputs[i]) : along(graph.constant(op.inputs[i]), rank, 1);
  };
  map.then_affine(part(1), part(2));
  return one_layer(builder, map, normalize, {builder.arrange(input, MemoryFormat::contiguous)},
                   x.shape, memory_order(rank, MemoryFormat::contiguous));
}

}  // namespace

Result sums_of(Builder& builder, const Graph& graph, const Graph::Op& op,
               const std::vector<int>& inputs) {
  builder.name = op.path;
  const Role role = role_of(graph, op);
  const Shape& shape = graph.values[op.output].shape;
  if (role == Role::product) return product_sums(builder, graph, op, inputs[0]);
  if (role == Role::embedding) return embedding_sums(builder, graph, op, inputs[0]);
  if (op.name == "cat")
    return concatenated_sums(builder, static_cast<int>(op.attributes.integer("dim")), shape,
                             inputs);
  if (op.name.ends_with("_norm")) return normalized_sums(builder, graph, op, inputs[0]);
  if (inputs.size() == 2) return binary_sums(builder, op, shape, inputs);
  return average_sums(builder, graph, op, inputs[0]);
}

Sums sums_of_codes(Builder& builder, int value) {
  const Value x = builder[value];
  return one_layer(builder, {x.scale, largest_magnitude(x)}, Sum{{1}, {}}, {value}, x.shape,
                   x.order);
}

}  // namespace stepgrad::quant
