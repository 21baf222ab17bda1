#include <algorithm>
#include <numeric>
#include <stepgrad/core/products/geometry.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <utility>

namespace stepgrad {
namespace {

/// Along one axis, output `out + i * out_step` takes tap `tap + j * tap_step` times input
/// `in + i * in_step + j * in_tap_step`, which may lie in the padding.
struct Sweep {
  int64_t outputs, out, out_step;
  int64_t taps, tap, tap_step;
  int64_t in, in_step, in_tap_step;

  int64_t last_input() const { return in + (outputs - 1) * in_step + (taps - 1) * in_tap_step; }
};

std::vector<Sweep> sweeps_along(const ConvGeometry& geometry, int axis) {
  const int64_t outputs = geometry.output[axis + 2];
  const int64_t taps = geometry.weight[axis + 2];
  const int64_t stride = geometry.stride[axis];
  const int64_t padding = geometry.padding[axis];
  const int64_t dilation = geometry.dilation[axis];
  if (!geometry.transposed) return {{outputs, 0, 1, taps, 0, 1, -padding, stride, dilation}};

  // Output o meets input i at tap t when o + padding = i * stride + t * dilation.
  std::vector<Sweep> sweeps;
  const int64_t common = std::gcd(stride, dilation);
  const int64_t tap_step = stride / common;
  for (int64_t out = 0; out < std::min(stride, outputs); ++out) {
    int64_t tap = taps - 1;
    while (tap >= 0 && (out + padding - tap * dilation) % stride != 0) --tap;
    Sweep sweep{
        ceil_div(outputs - out, stride), out, stride, 0, 0, -tap_step, 0, 1, dilation / common};
    if (tap >= 0) {
      sweep.taps = tap / tap_step + 1;
      sweep.tap = tap;
      sweep.in = (out + padding - tap * dilation) / stride;
    }
    sweeps.push_back(sweep);
  }
  return sweeps;
}

Shape channels_last_strides(Shape shape) {
  shape[0] = 1;  // No stride depends on the batch size.
  return dense_strides(shape, MemoryFormat::channels_last);
}

}  // namespace

ConvGeometry::ConvGeometry(std::string_view op, const Shape& x, const Shape& weight,
                           const ConvOptions& options, bool transposed)
    : input(x),
      output(x),
      weight(weight),
      stride(options.stride.per_axis(op, "stride", axes(), 1)),
      padding(options.padding.per_axis(op, "padding", axes(), 0)),
      dilation(options.dilation.per_axis(op, "dilation", axes(), 1)),
      groups(options.groups),
      transposed(transposed) {
  STEPGRAD_CHECK(
      groups >= 1 && weight[0] % groups == 0 && groups <= std::max<int64_t>(weight[0], 1),
      ValueError, "{}: got {} groups, expected a divisor of the first size of weight {}", op,
      groups, to_string(weight));
  const int64_t channels = transposed ? weight[0] : weight[1] * groups;
  STEPGRAD_CHECK(x[1] == channels, ValueError,
                 "{}: input {} has {} channels, but weight {} in {} group(s) expects {}", op,
                 to_string(x), x[1], to_string(weight), groups, channels);
  output[1] = transposed ? weight[1] * groups : weight[0];
  const Shape extra = options.output_padding.per_axis(op, "output_padding", axes(), 0);
  for (int axis = 0; axis < axes(); ++axis) {
    STEPGRAD_CHECK(extra[axis] < (transposed ? std::max(stride[axis], dilation[axis]) : 1),
                   ValueError, "{}: got output_padding {}, expected {}", op, to_string(extra),
                   transposed ? "less than the stride or the dilation" : "0 unless transposed");
    const int64_t size = x[axis + 2];
    const int64_t reach = dilation[axis] * (weight[axis + 2] - 1) + 1;
    const int64_t slack = size + 2 * padding[axis] - reach;
    output[axis + 2] = transposed
                           ? (size - 1) * stride[axis] - 2 * padding[axis] + reach + extra[axis]
                           : (slack < 0 ? 0 : slack / stride[axis] + 1);
    STEPGRAD_CHECK(output[axis + 2] > 0 && size > 0 && weight[axis + 2] > 0, ValueError,
                   "{}: input {} with padding {} is too small for weight {} with dilation {}", op,
                   to_string(x), to_string(padding), to_string(weight), to_string(dilation));
  }
}

ConvGeometry ConvGeometry::reversed() const {
  ConvGeometry result = *this;
  std::swap(result.input, result.output);
  result.transposed = !transposed;
  return result;
}

ConvGeometry ConvGeometry::with_batch(int64_t batch) const {
  ConvGeometry result = *this;
  result.input[0] = result.output[0] = batch;
  return result;
}

ConvPlan::Product ConvPlan::Product::first_examples(int64_t count, int64_t batch) const {
  Product fewer = *this;
  const int64_t pixels = input.rows.count() / batch * count;
  fewer.input.rows = input.rows.first(pixels);
  fewer.output.rows = output.rows.first(pixels);
  return fewer;
}

ConvPlan::ConvPlan(const ConvGeometry& geometry, const Shape& weight_strides)
    : padded(geometry.input), margin(Shape::filled(geometry.axes(), 0)) {
  std::vector<std::vector<Sweep>> sweeps;
  for (int axis = 0; axis < geometry.axes(); ++axis) {
    for (const Sweep& sweep : sweeps.emplace_back(sweeps_along(geometry, axis))) {
      if (sweep.taps == 0) continue;
      margin[axis] = std::max(margin[axis], -sweep.in);
      padded[axis + 2] = std::max(padded[axis + 2], sweep.last_input() + 1);
    }
    padded[axis + 2] += margin[axis];
  }

  pads = padded != geometry.input;

  const Shape in = channels_last_strides(padded);
  const Shape out = channels_last_strides(geometry.output);
  const int64_t groups = geometry.groups;
  const int64_t in_channels = geometry.input[1] / groups;
  const int64_t out_channels = geometry.output[1] / groups;
  const int out_axis = geometry.transposed ? 1 : 0;
  products = {{{0, {padded[0], in[0]}, {}, {groups, in_channels}},
               {0,
                {},
                {out_channels, weight_strides[out_axis]},
                {groups, geometry.weight[0] / groups * weight_strides[0]}},
               {0, {padded[0], out[0]}, {out_channels, 1}, {groups, out_channels}}}};

  for (int axis = 0; axis < geometry.axes(); ++axis) {
    const int64_t tap_stride = weight_strides[axis + 2];
    std::vector<Product> outer = std::exchange(products, {});
    for (const Product& so_far : outer) {
      for (const Sweep& sweep : sweeps[axis]) {
        Product& product = products.emplace_back(so_far);
        product.input.start += (sweep.in + margin[axis]) * in[axis + 2];
        product.input.rows.then(sweep.outputs, sweep.in_step * in[axis + 2]);
        product.input.columns.then(sweep.taps, sweep.in_tap_step * in[axis + 2]);
        product.weight.start += sweep.tap * tap_stride;
        product.weight.rows.then(sweep.taps, sweep.tap_step * tap_stride);
        product.output.start += sweep.out * out[axis + 2];
        product.output.rows.then(sweep.outputs, sweep.out_step * out[axis + 2]);
      }
    }
  }
  for (Product& product : products) {
    product.input.columns.then(in_channels, 1);
    product.weight.rows.then(in_channels, weight_strides[1 - out_axis]);
  }
}

}  // namespace stepgrad
