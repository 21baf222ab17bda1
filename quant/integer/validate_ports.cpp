// What each kind of layer asks of its inputs and its output.
#include <algorithm>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/integer/normalize.hpp>
#include <stepgrad/quant/integer/replay.hpp>
#include <stepgrad/quant/integer/validate.hpp>

namespace stepgrad::quant::integer {
namespace {

constexpr int64_t max_transposed_phases = 1 << 16;  // Each is a product of its own.
constexpr int64_t max_pooled_length = 1 << 22;

void expect(bool holds, const char* rule) {
  STEPGRAD_CHECK(holds, ValueError, "expected {}", rule);
}

void expect_shape(const Value& value, const Shape& shape) {
  STEPGRAD_CHECK(value.shape == shape, ValueError, "got a value of shape {}, expected {}",
                 to_string(value.shape), to_string(shape));
}

void expect_order(const Value& value, const Shape& order) {
  STEPGRAD_CHECK(same_layout(value.shape, dense_strides(value.shape, value.order),
                             dense_strides(value.shape, order)),
                 ValueError, "got a value in order {}, expected {}", to_string(value.order),
                 to_string(order));
}

void expect_row_major(const Value& value) {
  expect_order(value, memory_order(value.shape.size(), MemoryFormat::contiguous));
}

void expect_images(const Value& x, const Value& y) {
  const int rank = x.shape.size();
  expect(rank >= 3 && rank <= 5 && y.shape.size() == rank, "values with 1 to 3 spatial axes");
  for (const Value& value : {x, y}) {
    expect_order(value, memory_order(rank, MemoryFormat::channels_last));
    expect(value.batch_axis <= 0, "the batch on axis 0, so that nothing depends on the batch size");
  }
}

void expect_alike(const Value& x, const Value& y) {
  expect_shape(x, y.shape);
  expect_order(x, y.order);
}

bool is_bytes(const Value& value) { return value.quantized() && value.dtype == uint8; }

const Value& only_input(const Ports& ports) {
  expect(ports.inputs.size() == 1, "one input");
  return ports.inputs[0];
}

/// The input of a layer that computes codes from codes.
const Value& byte_input(const Ports& ports) {
  expect(is_bytes(only_input(ports)) && ports.output.quantized(), "uint8 codes in, and codes out");
  return ports.inputs[0];
}

void expect_moved(const Value& x, const Value& y) {
  expect(y.quantized() && x.dtype == y.dtype && x.scale == y.scale && x.zero == y.zero &&
             x.top == y.top,
         "codes on one grid");
}

/// The input of a layer that moves codes and keeps the number of axes.
const Value& moved_input(const Ports& ports) {
  expect_moved(only_input(ports), ports.output);
  expect(ports.inputs[0].shape.size() == ports.output.shape.size(), "as many axes out as in");
  return ports.inputs[0];
}

const Shape& weight_shape(const Codes& weight) {
  expect(weight.bytes.defined() && weight.bytes.dim() >= 2 && weight.bytes.numel() > 0,
         "a weight of at least two axes that is not empty");
  check_size(weight.bytes.shape());
  return weight.bytes.shape();
}

void check_pooling(const Pooling& pooling, const Value& x, const Value& y) {
  expect_images(x, y);
  Shape shape = x.shape.slice(0, 2);
  for (const int64_t size : checked_windows(pooling, x, y).output()) shape.push_back(size);
  expect_shape(y, shape);
}

void check_elementwise(const Ports& ports, size_t inputs) {
  expect(inputs > 0 && ports.inputs.size() == inputs, "an input for each factor");
  for (const Value& x : ports.inputs) expect_alike(byte_input({{x}, ports.output}), ports.output);
}

void check(const Product& op, const Ports& ports) {
  const Value& x = byte_input(ports);
  const Shape& weight = weight_shape(op.weight);
  if (weight.size() == 2) {
    expect(!op.transposed && !x.shape.empty() && x.shape.back() == weight[1],
           "a last axis as long as the weight's, which is not transposed");
    Shape shape = x.shape;
    shape.back() = weight[0];
    expect_shape(ports.output, shape);
    expect_row_major(x);
    return expect_row_major(ports.output);
  }
  expect_images(x, ports.output);
  expect_shape(ports.output, checked_geometry(x.shape, weight, op.options, op.transposed).output);
}

void check(const Embedding& op, const Ports& ports) {
  const Value& x = only_input(ports);
  const Shape& weight = weight_shape(op.weight);
  expect(is_integer(x.dtype) && !x.quantized() && weight.size() == 2 && ports.output.quantized(),
         "integer indices into a weight of two axes, and codes out");
  Shape shape = x.shape;
  shape.push_back(weight[1]);
  expect_shape(ports.output, shape);
  expect_row_major(ports.output);
}

void check(const Sum& op, const Ports& ports) { check_elementwise(ports, op.factors.size()); }
void check(const Multiply& /*op*/, const Ports& ports) { check_elementwise(ports, 2); }
void check(const LookupTable& /*op*/, const Ports& ports) { check_elementwise(ports, 1); }

void check(const AveragePool& op, const Ports& ports) {
  check_pooling(op.pooling, byte_input(ports), ports.output);
}

void check(const Normalize& op, const Ports& ports) {
  check_elementwise(ports, 1);
  const Value& y = ports.output;
  expect_row_major(y);
  expect(op.group_size >= 1 && op.group_size <= max_normalized_group &&
             y.shape.slice(std::max(y.batch_axis, 0), y.shape.size()).numel() % op.group_size == 0,
         "groups of at most 2^22 elements that divide an example, whatever the batch size");
}

void check(const MaxPool& op, const Ports& ports) {
  check_pooling(op.pooling, moved_input(ports), ports.output);
  expect(std::ssize(op.minimum) == ports.output.shape[1], "a flag for each channel");
}

void check(const Reshape& /*op*/, const Ports& ports) {
  const Value& x = only_input(ports);
  expect_moved(x, ports.output);
  expect(x.shape.numel() == ports.output.shape.numel(), "as many elements out as in");
  expect_row_major(x);
  expect_row_major(ports.output);
}

void check(const Expand& /*op*/, const Ports& ports) {
  expect_shape(ports.output,
               broadcast_shapes("expand", moved_input(ports).shape, ports.output.shape));
}

void check(const Permute& op, const Ports& ports) {
  const Value& x = moved_input(ports);
  expect(std::is_permutation(op.dims.begin(), op.dims.end(), x.order.begin(), x.order.end()),
         "each axis once");
  Shape shape, order;
  for (const int64_t axis : op.dims) shape.push_back(x.shape[axis]);
  for (const int64_t axis : ports.output.order) order.push_back(op.dims[axis]);
  expect_shape(ports.output, shape);
  expect_order(x, order);
}

void check(const Slice& op, const Ports& ports) {
  Shape shape = moved_input(ports).shape;
  expect(op.axis >= 0 && op.axis < shape.size() && op.axis != ports.output.batch_axis,
         "an axis whose length does not depend on the batch size");
  const int64_t length = ports.output.shape[op.axis];
  expect(op.start >= 0 && op.step >= 1 && op.step <= INT32_MAX &&
             op.start < shape[op.axis] - (length - 1) * op.step,
         "a slice within the input, whatever the batch size");
  shape[op.axis] = length;
  expect_shape(ports.output, shape);
}

void check(const Pad& op, const Ports& ports) {
  const Shape& shape = moved_input(ports).shape;
  expect(op.before.size() == shape.size(), "an amount for each axis");
  for (int axis = 0; axis < shape.size(); ++axis) {
    expect(op.before[axis] >= 0 && op.before[axis] <= ports.output.shape[axis] - shape[axis],
           "an output that holds the input");
  }
  expect(ports.inputs[0].batch_axis == ports.output.batch_axis, "the batch on one axis");
}

void check(const Concat& op, const Ports& ports) {
  Shape shape = ports.output.shape;
  expect(op.axis >= 0 && op.axis < shape.size(), "an axis of the output");
  int64_t length = 0;
  for (const Value& x : ports.inputs) {
    shape[op.axis] = moved_input({{x}, ports.output}).shape[op.axis];
    expect_shape(x, shape);
    length += shape[op.axis];
  }
  expect(length == ports.output.shape[op.axis], "parts that fill the output");
}

void check(const Quantize& op, const Ports& ports) {
  if (op.factor) {
    const Shape& shape = ports.output.shape;
    expect(op.factor->defined() && op.factor->dtype() == float32 &&
               op.factor->dim() == shape.size() &&
               broadcast_shapes("quantize", op.factor->shape(), shape) == shape,
           "float32 factors that broadcast to the input");
  }
  expect(only_input(ports).dtype == float32 && is_bytes(ports.output),
         "float32 in, uint8 codes out");
  expect_shape(ports.output, ports.inputs[0].shape);
}

void check(const Dequantize& /*op*/, const Ports& ports) {
  expect(only_input(ports).quantized() && ports.output.dtype == float32, "codes in, float32 out");
  expect_shape(ports.output, ports.inputs[0].shape);
}

void check(const Constant& op, const Ports& ports) {
  expect(ports.inputs.empty() && op.tensor.defined() && !ports.output.quantized() &&
             ports.output.dtype == (op.grid ? float32 : op.tensor.dtype()),
         "no input, and a tensor of the output's dtype");
  expect_shape(ports.output, op.tensor.shape());
}

/// `try_float_op` does the rest.
void check(const FloatOp& op, const Ports& ports) {
  STEPGRAD_CHECK(can_replay(op.name), ValueError, "the op '{:.200}' is unknown", op.name);
  expect(!ports.inputs.empty() && !ports.output.quantized() &&
             std::none_of(ports.inputs.begin(), ports.inputs.end(),
                          [](const Value& x) { return x.quantized(); }),
         "an input, and no codes");
}

}  // namespace

Shape padded_shape(const ConvGeometry& geometry) {
  Shape padded = geometry.input;
  for (int axis = 0; axis < geometry.axes(); ++axis) {
    padded[axis + 2] +=
        2 * (geometry.transposed ? geometry.dilation[axis] * (geometry.weight[axis + 2] - 1)
                                 : geometry.padding[axis]);
  }
  return padded;
}

ConvGeometry checked_geometry(const Shape& input, const Shape& weight, const ConvOptions& options,
                              bool transposed) {
  expect(input.size() >= 2 && weight.size() == input.size(),
         "a weight with as many axes as the input");
  ConvGeometry geometry("convolution", input, weight, options, transposed);
  check_size(padded_shape(geometry).slice(1, input.size()));
  check_size(geometry.stride);
  expect(!transposed || geometry.stride.numel() <= max_transposed_phases,
         "strides whose product is at most 65536");
  return geometry;
}

Shape taps_of(const PoolWindows& windows) {
  Shape taps;
  for (const auto& along : windows.axes) {
    taps.push_back(0);
    for (const PoolWindows::Window& window : along) taps.back() += window.count;
  }
  return taps;
}

PoolWindows checked_windows(const Pooling& pooling, const Value& input, const Value& output) {
  for (const Shape& shape : {input.shape, output.shape}) {
    expect(shape.size() >= 3 && shape.size() == input.shape.size() &&
               *std::max_element(shape.begin() + 2, shape.end()) <= max_pooled_length,
           "spatial axes of at most 2^22 elements");
  }
  check_size(pooling.kernel_size);
  PoolWindows windows = pooling.windows(input, output);
  check_size(taps_of(windows));
  return windows;
}

void check_ports(const Layer& layer, const Ports& ports) {
  std::visit([&](const auto& op) { check(op, ports); }, layer.operation);
}

}  // namespace stepgrad::quant::integer
