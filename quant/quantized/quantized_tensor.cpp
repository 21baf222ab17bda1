#include <ostream>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/printing.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/roundings.hpp>
#include <stepgrad/quant/quantized/quantized_tensor.hpp>

namespace stepgrad::quant {

QuantizedTensor::QuantizedTensor(const Grid& grid) : grid_(as_used(grid)) {}

QuantizedTensor::QuantizedTensor(const Tensor& values, const Grid& grid) : QuantizedTensor(grid) {
  codes_ = quantize(values, grid_);
}

QuantizedTensor QuantizedTensor::from_codes(const Tensor& codes, const Grid& grid) {
  STEPGRAD_CHECK(is_integer(codes.dtype()), TypeError,
                 "QuantizedTensor: got {}, expected integer codes", to_string(codes.dtype()));
  const Unobserved unobserved;
  roundings_of(grid, grid.granularity.slices(codes.shape()));  // Checks the number of scales.
  const IntegerInfo storage = iinfo(codes.dtype());
  if (codes.numel() > 0 && (storage.min < grid.range.min || storage.max > grid.range.max)) {
    const auto low = min(codes).item<int64_t>();
    const auto high = max(codes).item<int64_t>();
    STEPGRAD_CHECK(low >= grid.range.min && high <= grid.range.max, ValueError,
                   "QuantizedTensor: got codes from {} to {}, expected them within {}", low, high,
                   to_string(grid.range));
  }
  QuantizedTensor result(grid);
  result.codes_ = codes;
  return result;
}

Tensor QuantizedTensor::dequantize() const { return quant::dequantize(codes_, grid_); }

const Grid& QuantizedTensor::grid_if(bool per_channel, const char* op) const {
  STEPGRAD_CHECK(grid_.granularity.axis.has_value() == per_channel, Error,
                 "{}: the tensor is quantized {}; use {}", op, to_string(grid_.granularity),
                 per_channel ? "q_scale and q_zero_point" : "q_per_channel_scales and the like");
  return grid_;
}

double QuantizedTensor::q_scale() const { return grid_if(false, "q_scale").scale.item(); }

int64_t QuantizedTensor::q_zero_point() const {
  STEPGRAD_CHECK(!grid_.float_zero_point, Error,
                 "q_zero_point: the zero point is a float; read grid().zero_point");
  return grid_if(false, "q_zero_point").zero_point.item<int64_t>();
}

const Tensor& QuantizedTensor::q_per_channel_scales() const {
  return grid_if(true, "q_per_channel_scales").scale;
}

Tensor QuantizedTensor::q_per_channel_zero_points() const {
  return grid_if(true, "q_per_channel_zero_points")
      .zero_point.to(grid_.float_zero_point ? float32 : int64);
}

int64_t QuantizedTensor::q_per_channel_axis() const {
  const Granularity& granularity = grid_if(true, "q_per_channel_axis").granularity;
  return wrap_axis("q_per_channel_axis", granularity.axis.value_or(0), codes_.dim());
}

QuantizedTensor quantize_per_tensor(const Tensor& x, double scale, int64_t zero_point,
                                    DType dtype) {
  return {x, {tensor({scale}), tensor({zero_point}), GridSpec{.dtype = dtype}.range()}};
}

QuantizedTensor quantize_per_channel(const Tensor& x, const Tensor& scales,
                                     const Tensor& zero_points, int64_t axis, DType dtype) {
  return {x,
          {scales,
           zero_points,
           GridSpec{.dtype = dtype}.range(),
           {axis},
           is_floating_point(zero_points.dtype())}};
}

QuantizedTensor quantize_per_tensor_dynamic(const Tensor& x, DType dtype, bool reduce_range) {
  return {x, grid_for_tensor({.dtype = dtype, .reduce_range = reduce_range}, x)};
}

std::string to_string(const QuantizedTensor& x) {
  const Grid& grid = x.grid();
  const auto show = [&](const Tensor& numbers) {
    return grid.granularity.axis ? to_string(numbers) : fmt::format("{}", numbers.item<float>());
  };
  std::string text = to_string(x.dequantize());
  text.pop_back();
  text += fmt::format(",\n       dtype={}, range={}, scale={}, zero_point={}", to_string(x.dtype()),
                      to_string(grid.range), show(grid.scale), show(grid.zero_point));
  if (grid.granularity.axis) text += fmt::format(", axis={}", x.q_per_channel_axis());
  if (grid.granularity.group_size > 0)
    text += fmt::format(", group_size={}", grid.granularity.group_size);
  return text + ")";
}

std::ostream& operator<<(std::ostream& stream, const QuantizedTensor& x) {
  return stream << to_string(x);
}

}  // namespace stepgrad::quant
