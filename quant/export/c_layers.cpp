#include <algorithm>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/products/geometry.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/export/c_constants.hpp>
#include <stepgrad/quant/export/c_layers.hpp>
#include <stepgrad/quant/export/c_weight_kernels.hpp>

namespace stepgrad::quant::c {
namespace {

using namespace integer;

Shape strides_of(const Value& value) { return dense_strides(value.shape, value.order); }

Value row_major(Value value) {
  value.order = memory_order(value.shape.size(), MemoryFormat::contiguous);
  return value;
}

/// Elements of a buffer.
struct View {
  Buffer buffer;
  Shape strides;
  int64_t start = 0;
};

/// Copies `shape` elements, in as few loops as their strides allow.
void copy(Unit& unit, const std::string& role, const Shape& shape, const View& from,
          const View& to) {
  struct Loop {
    int64_t count, from_step, to_step;
  };
  std::vector<Loop> loops;
  const Shape order = memory_order(shape, to.strides);
  for (int i = order.size() - 1; i >= 0; --i) {
    const Loop loop{shape[order[i]], from.strides[order[i]], to.strides[order[i]]};
    if (loop.count == 1) continue;
    if (!loops.empty() && loops.back().count * loops.back().from_step == loop.from_step &&
        loops.back().count * loops.back().to_step == loop.to_step) {
      loops.back().count *= loop.count;
    } else {
      loops.push_back(loop);
    }
  }
  if (loops.empty()) loops.push_back({1, 1, 1});
  std::vector<Fields> axes;
  axes.reserve(loops.size());
  for (const Loop& loop : loops)
    axes.push_back(
        {{"count", loop.count}, {"from_step", loop.from_step}, {"to_step", loop.to_step}});
  const auto pointer = [&](const View& view) {
    return unit[view.buffer] + (view.start == 0 ? "" : fmt::format(" + {}", view.start));
  };
  unit.use(kernel::copy, to.buffer.dtype);
  unit.call(fmt::format("copy_{}", to_string(to.buffer.dtype)),
            {unit.records(role, "copy_axis", axes), std::to_string(axes.size()), pointer(from),
             pointer(to)});
}

/// The elements of `view` laid out as `value`. It copies only if they are not.
Buffer arranged(Unit& unit, const View& view, const Value& value) {
  if (view.start == 0 && same_layout(value.shape, view.strides, strides_of(value)))
    return view.buffer;
  const Buffer result = unit.allocate(value.shape.numel(), value.dtype);
  copy(unit, "loops", value.shape, view, {result, strides_of(value)});
  return result;
}

/// Adds one layer, and gives the buffer of its output.
struct LayerWriter {
  Unit& unit;
  const Layer& layer;
  const std::vector<Value>& values;
  const std::vector<Buffer>& buffers;
  const std::vector<Input>& inputs;
  const Value& output = values[layer.output];

  const Value& input(size_t i = 0) const { return values[layer.inputs[i]]; }
  View view(size_t i = 0) const { return {buffers[layer.inputs[i]], strides_of(input(i))}; }
  Buffer new_output() const { return unit.allocate(output.shape.numel(), output.dtype); }

  const Input& parameter() const {
    const auto found = std::find_if(inputs.begin(), inputs.end(), [&](const Input& candidate) {
      return candidate.value == layer.inputs[0];
    });
    STEPGRAD_CHECK(found != inputs.end(), Error, "it must read an input of the model directly");
    return *found;
  }

  /// Calls `function(arguments..., inputs..., output)`.
  Buffer run(const std::string& function, std::vector<std::string> arguments) const {
    const Buffer result = new_output();
    for (const int value : layer.inputs) arguments.push_back(unit[buffers[value]]);
    arguments.push_back(unit[result]);
    unit.call(function, arguments);
    return result;
  }

  /// The same for a kernel that makes sums, and takes a struct of these fields and the rounding.
  Buffer run_sums(const Kernel& kernel, const std::string& function, const std::string& type,
                  Fields fields) const {
    unit.use(kernel);
    fields.emplace_back("rounding", define_rounding(unit, *layer.requantization(), output));
    return run(function, {unit.record("", type, fields)});
  }

  Buffer operator()(const Product& op) const {
    const Tensor& bytes = op.weight.bytes;
    if (bytes.dim() == 2) {
      return run_sums(kernel::linear, "linear", "linear_layer",
                      {{"rows", output.shape.numel() / bytes.size(0)},
                       {"inputs", bytes.size(1)},
                       {"outputs", bytes.size(0)},
                       {"zero", input().zero},
                       {"weights", define_weights(unit, op.weight, bytes)},
                       {"dot", choose_dot(unit, op.weight)}});
    }
    const ConvGeometry sizes("product", input().shape, bytes.shape(), op.options, op.transposed);
    const Sweep sweep{op.transposed ? Windows::transposed : Windows::sliding,
                      bytes.shape().slice(2, bytes.dim()), sizes.stride, sizes.padding,
                      sizes.dilation};
    const Tensor by_group = bytes.reshape({sizes.groups, -1, bytes.size(1), sweep.kernel.numel()});
    const Tensor by_tap = by_group.permute(op.transposed ? Shape{0, 2, 3, 1} : Shape{0, 1, 3, 2});
    return run_sums(kernel::convolution, "convolution", "convolution_layer",
                    {{"shape", define_geometry(unit, sweep, input().shape, output.shape)},
                     {"groups", sizes.groups},
                     {"group_inputs", by_tap.size(3)},
                     {"group_outputs", by_tap.size(1)},
                     {"taps", by_tap.size(2)},
                     {"zero", input().zero},
                     {"weights", define_weights(unit, op.weight, by_tap)},
                     {"dot", choose_dot(unit, op.weight)}});
  }

  Buffer operator()(const Embedding& op) const {
    Value table = output;
    table.shape = op.weight.bytes.shape();
    Requantization by_row = op.requantization;
    by_row.shape.push_back(1);
    const Buffer result = new_output();
    unit.use(kernel::embedding);
    const Fields fields{{"count", input().shape.numel()},
                        {"rows", table.shape[0]},
                        {"width", table.shape[1]},
                        {"weights", define_weights(unit, op.weight, op.weight.bytes)},
                        {"rounding", define_rounding(unit, by_row, row_major(table))}};
    unit.checked_call("embedding",
                      {unit.record("", "embedding_layer", fields), parameter().name, unit[result]});
    return result;
  }

  Buffer elementwise(const Kernel& kernel, const std::string& function,
                     const std::vector<int32_t>& factors) const {
    const bool two = factors.size() == 2;
    return run_sums(kernel, function, "elementwise_layer",
                    {{"size", output.shape.numel()},
                     {"a_zero", input().zero},
                     {"a_factor", factors[0]},
                     {"b_zero", two ? input(1).zero : 0},
                     {"b_factor", two ? factors[1] : 0}});
  }

  Buffer operator()(const Sum& op) const {
    STEPGRAD_CHECK(op.factors.size() <= 2, Error, "it adds {} inputs, expected 1 or 2",
                   op.factors.size());
    return op.factors.size() == 1 ? elementwise(kernel::rescale, "rescale", op.factors)
                                  : elementwise(kernel::add, "add", op.factors);
  }

  Buffer operator()(const Multiply& /*op*/) const {
    return elementwise(kernel::multiply, "multiply", {1, 1});
  }

  std::string pool_geometry(const Pooling& pooling) const {
    return define_geometry(unit, sweep_of(pooling, output.shape.size() - 2), input().shape,
                           output.shape);
  }

  Buffer operator()(const AveragePool& op) const {
    return run_sums(kernel::average_pool, "average_pool", "average_pool_layer",
                    {{"shape", pool_geometry(op.pooling)},
                     {"zero", input().zero},
                     {"count_padding", op.pooling.options.count_include_pad},
                     {"numerator", op.numerator}});
  }

  Buffer operator()(const MaxPool& op) const {
    const bool any_minimum = std::count(op.minimum.begin(), op.minimum.end(), 0) < output.shape[1];
    unit.use(kernel::max_pool, output.dtype);
    return run(
        fmt::format("max_pool_{}", to_string(output.dtype)),
        {pool_geometry(op.pooling), any_minimum ? unit.array("minimum", tensor(op.minimum)) : "0"});
  }

  Buffer operator()(const Normalize& op) const {
    unit.constant_bytes += 8;  // The one field that is wider than a word, and its padding.
    return run_sums(kernel::normalize, "normalize", "normalize_layer",
                    {{"groups", output.shape.numel() / op.group_size},
                     {"group_size", op.group_size},
                     {"variance_shift", op.variance_shift},
                     {"fraction_bits", op.fraction_bits},
                     {"epsilon", op.epsilon}});
  }

  Buffer operator()(const LookupTable& op) const {
    unit.use(kernel::look_up, output.dtype);
    return run(fmt::format("look_up_{}", to_string(output.dtype)),
               {unit.array("table", tensor(op.entries).to(output.dtype)),
                std::to_string(output.shape.numel())});
  }

  Buffer operator()(const Reshape& /*op*/) const { return view().buffer; }
  Buffer operator()(const Permute& /*op*/) const { return view().buffer; }

  Buffer operator()(const Expand& /*op*/) const {
    View from = view();
    for (int axis = 0; axis < from.strides.size(); ++axis) {
      if (input().shape[axis] == 1) from.strides[axis] = 0;
    }
    while (from.strides.size() < output.shape.size()) from.strides.insert(0, 0);
    return arranged(unit, from, output);
  }

  Buffer operator()(const integer::Slice& op) const {
    View from = view();
    from.start = op.start * from.strides[op.axis];
    if (output.shape[op.axis] > 1) from.strides[op.axis] *= op.step;
    return arranged(unit, from, output);
  }

  Buffer operator()(const Pad& op) const {
    View to{new_output(), strides_of(output)};
    for (int axis = 0; axis < op.before.size(); ++axis)
      to.start += op.before[axis] * to.strides[axis];
    unit.use(kernel::fill, output.dtype);
    unit.call(fmt::format("fill_{}", to_string(output.dtype)),
              {std::to_string(output.zero), std::to_string(output.shape.numel()), unit[to.buffer]});
    copy(unit, "loops", input().shape, view(), to);
    return to.buffer;
  }

  Buffer operator()(const Concat& op) const {
    View to{new_output(), strides_of(output)};
    for (size_t i = 0; i < layer.inputs.size(); ++i) {
      copy(unit, fmt::format("part{}", i), input(i).shape, view(i), to);
      to.start += input(i).shape[op.axis] * to.strides[op.axis];
    }
    return to.buffer;
  }

  Buffer operator()(const Quantize& /*op*/) const {
    return arranged(unit, {parameter().read(unit, output), strides_of(row_major(output))}, output);
  }

  Buffer operator()(const Dequantize& /*op*/) const { return {}; }
  Buffer operator()(const Constant& /*op*/) const { throw Error("it is a float constant"); }
  Buffer operator()(const FloatOp& /*op*/) const { throw Error("it runs in float"); }
};

void check_size(const Shape& shape) {
  STEPGRAD_CHECK(shape.numel() > 0 && shape.numel() <= max_size, ValueError,
                 "got a tensor {}, expected 1 to {} elements", to_string(shape), max_size);
}

}  // namespace

Buffer add_layers(Unit& unit, const Program& program, const std::vector<Input>& inputs,
                  int result) {
  std::vector<Buffer> buffers(program.values.size());
  for (const Layer& layer : program.layers) {
    const Shape& shape = program.values[layer.output].shape;
    unit.begin(fmt::format("layer{}", layer.output),
               fmt::format("{}{} -> {}", layer.name.empty() ? "" : quoted(layer.name) + ": ",
                           layer.kind(), to_string(shape)));
    try {
      check_size(shape);
      if (layer.weight() != nullptr) check_size(layer.weight()->bytes.shape());
      buffers[layer.output] =
          std::visit(LayerWriter{unit, layer, program.values, buffers, inputs}, layer.operation);
    } catch (Error& error) {
      error.locate(fmt::format("export_c, {} ({})", layer.name, layer.kind()));
      throw;
    }
  }
  const Value& value = program.values[result];
  unit.begin("result", "The output, in row-major order.");
  return arranged(unit, {buffers[result], strides_of(value)}, row_major(value));
}

}  // namespace stepgrad::quant::c
