// The ONNX forms of the layers among the float parts: products, poolings, norms and quantizers.
#include <limits>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/export/onnx_float_call.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/integer/real_map.hpp>
#include <stepgrad/quant/integer/replay.hpp>

namespace stepgrad::quant::onnx {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// `y * weight + bias`, with inputs 1 and 2 along the channels or along the last axes.
Name affine(Call c, Name y, bool by_channel) {
  for (const size_t i : {1, 2}) {
    if (!c.given(i)) continue;
    std::vector<int64_t> sizes(c.output.shape.size() - 1, 1);
    if (by_channel) sizes[0] = -1;
    y = c.w.node(i == 1 ? "Mul" : "Add",
                 {y, by_channel ? c.w.node("Reshape", {c.x(i), c.w.integers(sizes)}) : c.x(i)});
  }
  return y;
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
  return affine(c, c.w.normalize(c.x(), size, c.real("eps"), c.output), true);
}

Name layer_norm(Call c) {
  const Shape& shape = c.output.shape;
  const Shape last = shape.slice(shape.size() - static_cast<int>(c.integer("axes")), shape.size());
  return affine(c, c.w.normalize(c.x(), last.numel(), c.real("eps"), c.output), false);
}

Name rms_norm(Call c) {
  std::vector<int64_t> axes(c.integer("axes"));
  for (int64_t i = 0; i < std::ssize(axes); ++i) axes[i] = i - std::ssize(axes);
  const Name power = c.w.node("ReduceMean", {c.w.node("Mul", {c.x(), c.x()}), c.w.integers(axes)});
  const Name root = c.w.node("Sqrt", {c.w.node("Add", {power, c.number(c.real("eps"))})});
  return affine(c, c.w.node("Div", {c.x(), root}), false);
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

}  // namespace

const FloatForms& float_layers() {
  static const FloatForms forms{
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
      {"layer_norm", layer_norm},
      {"group_norm", group_norm},
      {"instance_norm", group_norm},
      {"rms_norm", rms_norm},
      {"scaled_dot_product_attention", attention},
      {"fake_quantize", fake_quantize},
  };
  return forms;
}

}  // namespace stepgrad::quant::onnx
