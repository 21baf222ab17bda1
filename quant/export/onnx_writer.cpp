#include <algorithm>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/export/onnx_writer.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>

namespace stepgrad::quant::onnx {
namespace {

// Activations take at least 8 bits: runtimes have no kernels for narrower ones, and ONNX Runtime
// drops a Relu before a 4-bit QuantizeLinear.
Name zero_point(Graph& graph, const Value& grid) {
  return graph.codes({grid.zero}, {}, std::max(grid.top, 255));
}

Shape joined(Shape first, const Shape& second) {
  for (const int64_t entry : second) first.push_back(entry);
  return first;
}

std::vector<int32_t> from_zero(const Tensor& codes, const CodeRange& range) {
  auto values = codes.to_vector<int32_t>();
  for (int32_t& value : values) value -= range.min;
  return values;
}

/// The attributes of MaxPool or AveragePool, if that op can make these windows. They never have
/// `ceil_mode`, on whose last window runtimes disagree.
std::optional<std::vector<Attribute>> pool_attributes(Pool kind, integer::Pooling pooling,
                                                      const Shape& input, const Shape& output) {
  const int axes = input.size();
  if (pooling.kernel_size.empty()) {
    for (int axis = 0; axis < axes; ++axis) {
      if (input[axis] % output[axis] != 0) return {};
      pooling.kernel_size.push_back(input[axis] / output[axis]);
    }
  }
  const PoolOptions& options = pooling.options;
  const Shape kernel = Sizes(pooling.kernel_size).per_axis("pool", "kernel_size", axes, 1);
  const Shape stride =
      options.stride.empty() ? kernel : options.stride.per_axis("pool", "stride", axes, 1);
  const Shape before = options.padding.per_axis("pool", "padding", axes, 0);
  const Shape dilation = options.dilation.per_axis("pool", "dilation", axes, 1);
  Shape after = before;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t last = (output[axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis];
    after[axis] = std::max(before[axis], last + 1 - before[axis] - input[axis]);
    if (after[axis] >= kernel[axis] || (kind == Pool::avg && after[axis] > before[axis])) return {};
  }
  return std::vector<Attribute>{
      {"kernel_shape", kernel},
      {"strides", stride},
      {"pads", joined(before, after)},
      kind == Pool::max ? Attribute{"dilations", dilation}
                        : Attribute{"count_include_pad", options.count_include_pad ? 1 : 0}};
}

}  // namespace

Name input_name(size_t position) {
  return position == 0 ? "input" : fmt::format("input_{}", position);
}

Writer::Writer(const integer::Program& program) : program(program), reals(program.values.size()) {}

Name Writer::real_of(int value) {
  if (value < 0) return {};
  if (reals[value].empty())
    reals[value] = constant_of(std::get<integer::Constant>(program.producer(value)->operation));
  return reals[value];
}

Name Writer::constant_of(const integer::Constant& stored) {
  if (!stored.grid) return constant(stored.tensor);
  const Grid grid = as_used(*stored.grid);
  const int32_t top = grid.range.max - grid.range.min;
  STEPGRAD_CHECK(!grid.float_zero_point && top <= UINT16_MAX, Error,
                 "DequantizeLinear needs integer zero points and at most 16 bits; choose an affine "
                 "or symmetric grid for the weight");
  const auto scales = grid.scale.to_vector<double>();
  const auto zeros = from_zero(grid.zero_point, grid.range);
  const Shape& shape = stored.tensor.shape();
  const int64_t axis = grid.granularity.axis.value_or(0);
  if (!grid.granularity.axis || grid.granularity.group_size == 0)
    return weight(from_zero(stored.tensor, grid.range), shape, top, scales, zeros, axis);

  // A block of ONNX lies along one axis, so the weight is stored as a matrix of its slices.
  Shape order = memory_order(shape.size(), MemoryFormat::contiguous);
  Shape back = order;
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  std::rotate(back.begin(), back.begin() + 1, back.begin() + axis + 1);
  const Tensor moved = stored.tensor.permute(order);
  const Shape matrix{shape[axis], shape.numel() / shape[axis]};
  const Shape blocks{matrix[0], ceil_div(matrix[1], grid.granularity.group_size)};
  Name x = node("DequantizeLinear",
                {codes(from_zero(moved, grid.range), matrix, top), floats(scales, blocks),
                 codes(zeros, blocks, top)},
                {{"axis", 1}, {"block_size", grid.granularity.group_size}});
  if (moved.shape() != matrix) x = reshape(x, {.shape = moved.shape(), .batch_axis = -1});
  return axis == 0 ? x : node("Transpose", {x}, {{"perm", back}});
}

Name Writer::codes_of(int value) const {
  // A value that only changes the memory order shares the tensors of the one that it came from.
  const auto first = std::find(reals.begin(), reals.end(), reals[value]);
  return fmt::format("codes_{}", reals[value].empty() ? value : first - reals.begin());
}

Name Writer::quantize(const Name& x, int value, const Value& grid) {
  node("QuantizeLinear", {x, real(grid.scale), zero_point(*this, grid)}, {}, codes_of(value));
  return dequantize(value, grid);
}

Name Writer::dequantize(int value, const Value& grid) {
  return node("DequantizeLinear", {codes_of(value), real(grid.scale), zero_point(*this, grid)});
}

Name Writer::fence(const Name& x, const Value& grid) {
  const double scale = grid.scale;
  return node("Min",
              {node("Max", {x, real(-grid.zero * scale)}), real((grid.top - grid.zero) * scale)});
}

Name Writer::snap(const Name& x, const Value& grid) {
  if (grid.stride == 1) return x;
  const Name gap = real(2.0 * grid.scale);
  return node("Add",
              {node("Mul", {node("Floor", {node("Div", {x, gap})}), gap}), real(grid.scale)});
}

Name Writer::weight(const std::vector<int32_t>& values, const Shape& shape, int32_t top,
                    const std::vector<double>& scales, const std::vector<int32_t>& zeros,
                    int64_t axis) {
  const Shape slices = scales.size() == 1 ? Shape{} : Shape{std::ssize(scales)};
  return node("DequantizeLinear",
              {codes(values, shape, top), floats(scales, slices), codes(zeros, slices, top)},
              {{"axis", axis}});
}

Name Writer::reshape(const Name& x, const Value& output) {
  std::vector<int64_t> sizes(output.shape.begin(), output.shape.end());
  if (output.batch_axis >= 0) sizes[output.batch_axis] = -1;
  return node("Reshape", {x, integers(sizes)});
}

Name Writer::expand(const Name& x, const Value& output) {
  std::vector<int64_t> fixed(output.shape.begin(), output.shape.end());
  if (output.batch_axis < 0) return node("Expand", {x, integers(fixed)});
  std::vector<int64_t> per_example(fixed.size());
  std::swap(per_example[output.batch_axis], fixed[output.batch_axis]);
  const Name batch = node("Shape", {input_name(0)}, {{"end", 1}});
  return node("Expand",
              {x, node("Add", {node("Mul", {batch, integers(per_example)}), integers(fixed)})});
}

Name Writer::slice(const Name& x, const integer::Slice& slice, const Value& output) {
  const int64_t stop = slice.axis == output.batch_axis
                           ? INT64_MAX
                           : slice.start + output.shape[slice.axis] * slice.step;
  return node("Slice", {x, integers({slice.start}), integers({stop}), integers({slice.axis}),
                        integers({slice.step})});
}

// Gemm and not MatMul, whose quantized weights make ONNX Runtime quantize the input as well.
Name Writer::linear(const Name& x, const Name& weight, const Name& bias, const Value& input,
                    const Value& output) {
  const bool is_matrix = input.shape.size() == 2;
  std::vector<Name> operands{
      is_matrix ? x : node("Reshape", {x, integers({-1, input.shape.back()})}), weight};
  if (!bias.empty()) operands.push_back(bias);
  const Name y = node("Gemm", operands, {{"transB", 1}});
  return is_matrix ? y : reshape(y, output);
}

Name Writer::convolution(const Name& x, const Name& weight, const Name& bias,
                         const Shape& weight_shape, const ConvOptions& options, bool transposed) {
  const int axes = weight_shape.size() - 2;
  const auto each = [&](const Sizes& sizes) { return sizes.per_axis("convolution", "", axes, 0); };
  std::vector<Attribute> attributes{{"kernel_shape", weight_shape.slice(2, axes + 2)},
                                    {"strides", each(options.stride)},
                                    {"pads", joined(each(options.padding), each(options.padding))},
                                    {"dilations", each(options.dilation)},
                                    {"group", options.groups}};
  if (transposed) attributes.push_back({"output_padding", each(options.output_padding)});
  std::vector<Name> operands{x, weight};
  if (!bias.empty()) operands.push_back(bias);
  return node(transposed ? "ConvTranspose" : "Conv", operands, attributes);
}

Name Writer::pool(Pool kind, const Name& x, const integer::Pooling& pooling, const Value& input,
                  const Value& output) {
  const PoolWindows windows = pooling.windows(input, output);
  if (kind == Pool::avg && pooling.kernel_size.empty() && windows.output().numel() == 1)
    return node("GlobalAveragePool", {x});
  const auto attributes = pool_attributes(kind, pooling, windows.input, windows.output());
  if (!attributes) return pool_by_gathering(kind, x, windows);
  return node(kind == Pool::max ? "MaxPool" : "AveragePool", {x}, *attributes);
}

// One axis at a time. A short window repeats its last element, which an average weighs with 0.
Name Writer::pool_by_gathering(Pool kind, Name x, const PoolWindows& windows) {
  const int axes = windows.input.size();
  for (int axis = 0; axis < axes; ++axis) {
    int64_t longest = 0;
    for (const auto& window : windows.axes[axis]) longest = std::max(longest, window.count);
    std::vector<int64_t> taps;
    std::vector<double> shares;
    for (const auto& window : windows.axes[axis]) {
      for (int64_t i = 0; i < longest; ++i) {
        taps.push_back(window.first + std::min(i, window.count - 1) * window.step);
        shares.push_back(i < window.count ? 1 / static_cast<double>(window.divisor) : 0);
      }
    }
    const Shape table{std::ssize(windows.axes[axis]), longest};
    x = node("Gather", {x, constant(tensor(taps).reshape(table))}, {{"axis", axis + 2}});
    if (kind == Pool::avg)
      x = node("Mul", {x, floats(shares, joined(table, Shape::filled(axes - 1 - axis, 1)))});
    x = node(kind == Pool::max ? "ReduceMax" : "ReduceSum", {x, integers({axis + 3})},
             {{"keepdims", 0}});
  }
  return x;
}

Name Writer::normalize(const Name& x, int64_t group_size, double eps, const Value& output) {
  const bool by_rows = output.shape.back() == group_size;
  const Name rows = by_rows ? x : node("Reshape", {x, integers({-1, group_size})});
  const Name y =
      node("LayerNormalization", {rows, node("Expand", {real(1), integers({group_size})})},
           {{"epsilon", eps}});
  return by_rows ? y : reshape(y, output);
}

Name Writer::gather(const Name& x, int indices, int64_t axis) {
  Name positions = real_of(indices);
  if (program.values[indices].dtype != int64)
    positions = node("Cast", {positions}, {{"to", element_type(int64)}});
  return node("Gather", {x, positions}, {{"axis", axis}});
}

}  // namespace stepgrad::quant::onnx
