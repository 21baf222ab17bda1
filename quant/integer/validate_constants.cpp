// What each kind of layer asks of its arrays, and the proof that its arithmetic cannot overflow.
#include <algorithm>
#include <cmath>
#include <limits>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/integer/real_map.hpp>
#include <stepgrad/quant/integer/validate.hpp>
#include <stepgrad/quant/integer/weights.hpp>

namespace stepgrad::quant::integer {
namespace {

void check_within(const char* what, int64_t found, int64_t low, int64_t high) {
  STEPGRAD_CHECK(found >= low && found <= high, ValueError, "got {} {}, expected {} to {}", what,
                 found, low, high);
}

void check_length(const char* what, size_t found, int64_t expected) {
  STEPGRAD_CHECK(static_cast<int64_t>(found) == expected, ValueError, "got {} {}, expected {}",
                 found, what, expected);
}

void check_codes(const std::vector<int32_t>& codes, const Value& grid) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const int32_t low = nearest_code(-infinity, grid);
  const int32_t high = nearest_code(infinity, grid);
  for (const int32_t code : codes) {
    check_within("the code", code, low, high);
    STEPGRAD_CHECK(code % grid.stride == 0, ValueError, "got the code {}, expected an even one",
                   code);
  }
}

/// With stride 2, codes are stored without their lowest bit.
void check_stride(const Tensor& codes, const CodeRange& range) {
  check_within("a code stride of", range.stride, 1, 2);
  if (range.stride == 1) return;
  for (const int32_t code : codes.to_vector<int32_t>()) {
    STEPGRAD_CHECK((code - range.min) % 2 == 0, ValueError,
                   "got the code {}, expected every other one from {}", code, range.min);
  }
}

void check_weight(const Codes& weight, int channel_axis) {
  STEPGRAD_CHECK(weight.bytes.dtype() == uint8 && weight.bytes.is_contiguous() &&
                     weight.axis.value_or(channel_axis) == channel_axis,
                 ValueError, "expected contiguous uint8 weights, per tensor or per output channel");
  const int64_t channels = weight.axis ? weight.bytes.size(channel_axis) : 1;
  check_length("weight scales", weight.scale.size(), channels);
  check_length("weight zeros", weight.zero.size(), channels);
  check_within("a top weight code of", weight.top, 0, 255);
  check_within("the weight code", amax(weight.bytes).item<int64_t>(), 0, weight.top);
  check_stride(weight.bytes, {0, weight.top, weight.stride});
  for (const int32_t zero : weight.zero) check_within("the weight zero", zero, 0, weight.top);
  for (const float scale : weight.scale) {
    STEPGRAD_CHECK(scale > 0 && std::isfinite(scale), ValueError,
                   "got the weight scale {}, expected a finite, positive one", scale);
  }
}

/// Constants repeat through memory, so the batch must vary more slowly than they do.
void check_broadcast(const Shape& constants, const Value& output) {
  STEPGRAD_CHECK(constants.size() == output.shape.size() &&
                     broadcast_shapes("constants", constants, output.shape) == output.shape,
                 ValueError, "got constants of shape {}, expected them to broadcast to {}",
                 to_string(constants), to_string(output.shape));
  bool varied = false;
  for (const int64_t axis : output.order) {
    varied |= constants[axis] > 1;
    STEPGRAD_CHECK(!varied || axis != output.batch_axis, ValueError,
                   "its constants would depend on the batch size; keep the batch on axis 0");
  }
}

/// No sum's magnitude exceeds `largest`, which holds one bound, or one for each index along `axis`.
void check_requantization(const Requantization& r, const Value& output,
                          const std::vector<double>& largest, int axis = 0) {
  check_broadcast(r.shape, output);
  const int64_t size = r.shape.numel();
  check_length("multipliers", r.multiplier.size(), size);
  check_length("offsets", r.offset.size(), size);
  check_length("shifts", r.shift.size(), size);
  for (const auto* bounds : {&r.low, &r.high}) {
    if (bounds->size() != 1) check_length("bounds", bounds->size(), size);
    check_codes(*bounds, output);
  }
  const double most = *std::max_element(largest.begin(), largest.end());
  STEPGRAD_CHECK(most <= INT32_MAX, ValueError, "a sum could reach {}, beyond int32", most);
  const bool by_channel = largest.size() > 1 && r.shape[axis] > 1;
  const int64_t stride = by_channel ? r.shape.slice(axis + 1, r.shape.size()).numel() : 1;
  for (int64_t i = 0; i < size; ++i) {
    check_within("the shift", r.shift[i], 0, 62);
    check_within("the lower bound", r.low[i % r.low.size()], INT32_MIN, r.high[i % r.high.size()]);
    const double sum = by_channel ? largest[i / stride % largest.size()] : most;
    const double numerator = sum * std::abs(static_cast<double>(r.multiplier[i])) +
                             std::abs(static_cast<double>(r.offset[i]));
    STEPGRAD_CHECK(numerator < 0x1p53, ValueError,
                   "a sum times its multiplier, plus the offset, could reach 2^53");
  }
}

void check_numbers(const Product& op, const Ports& ports) {
  check_weight(op.weight, op.transposed ? 1 : 0);
  check_requantization(op.requantization, ports.output, largest_sums(op, ports.inputs[0]),
                       op.weight.bytes.dim() == 2 ? ports.output.shape.size() - 1 : 1);
}

void check_numbers(const Embedding& op, const Ports& ports) {
  check_weight(op.weight, 0);
  Value rows = ports.output;
  rows.shape = {op.weight.bytes.size(0)};
  rows.order = {0};
  rows.batch_axis = -1;
  check_requantization(op.requantization, rows, {static_cast<double>(op.weight.top)});
}

void check_numbers(const Sum& op, const Ports& ports) {
  double largest = 0;
  for (size_t i = 0; i < op.factors.size(); ++i)
    largest += std::abs(static_cast<double>(op.factors[i])) * largest_magnitude(ports.inputs[i]);
  check_requantization(op.requantization, ports.output, {largest});
}

void check_numbers(const Multiply& op, const Ports& ports) {
  check_requantization(op.requantization, ports.output,
                       {largest_magnitude(ports.inputs[0]) * largest_magnitude(ports.inputs[1])});
}

void check_numbers(const AveragePool& op, const Ports& ports) {
  check_within("the numerator", op.numerator, 1, INT32_MAX);
  // Rounding a window's factor at most doubles it.
  check_requantization(op.requantization, ports.output,
                       {2.0 * op.numerator * largest_magnitude(ports.inputs[0])});
}

void check_numbers(const Normalize& op, const Ports& ports) {
  const auto n = static_cast<double>(op.group_size);
  check_within("the variance shift", op.variance_shift, -62, 62);
  check_within("fraction bits", op.fraction_bits, 0, 22);
  const double widest =
      std::ldexp(n * n * 128 * 128, op.variance_shift) + static_cast<double>(op.epsilon);
  STEPGRAD_CHECK(
      op.variance_shift % 2 == 0 && op.epsilon >= 1 && widest >= 0x1p58 && widest < 0x1p62,
      ValueError,
      "got variance shift {} and epsilon {}, expected an even shift that takes the "
      "widest variance to between 2^58 and 2^62",
      op.variance_shift, op.epsilon);
  check_requantization(op.requantization, ports.output,
                       {std::ldexp(std::sqrt(n), op.fraction_bits) + 2});
}

void check_numbers(const LookupTable& op, const Ports& ports) {
  check_length("table entries", op.entries.size(), ports.inputs[0].top + 1);
  check_codes(op.entries, ports.output);
}

void check_numbers(const Constant& op, const Ports& /*ports*/) {
  if (!op.grid) return;
  const CodeRange range = op.grid->range.checked();
  check_stride(op.tensor, range);
  dequantize(op.tensor, *op.grid);  // It checks the grid against the tensor.
  if (op.tensor.numel() == 0) return;
  for (const Tensor& code : {amin(op.tensor), amax(op.tensor)})
    check_within("the code", code.item<int64_t>(), range.min, range.max);
}

/// The other layers hold no arrays of numbers.
void check_numbers(const auto& /*op*/, const Ports& /*ports*/) {}

}  // namespace

void check_constants(const Layer& layer, const Ports& ports) {
  std::visit([&](const auto& op) { check_numbers(op, ports); }, layer.operation);
}

}  // namespace stepgrad::quant::integer
