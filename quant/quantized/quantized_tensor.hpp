#pragma once

#include <iosfwd>
#include <stepgrad/quant/grid/grid.hpp>

namespace stepgrad::quant {

/// Integer codes together with their grid.
class QuantizedTensor {
 public:
  /// Quantizes float32 values.
  QuantizedTensor(const Tensor& values, const Grid& grid);
  /// From codes that are on `grid` already.
  static QuantizedTensor from_codes(const Tensor& codes, const Grid& grid);

  /// The codes.
  const Tensor& int_repr() const { return codes_; }
  /// The float32 values that they stand for.
  Tensor dequantize() const;
  const Grid& grid() const { return grid_; }
  const Shape& shape() const { return codes_.shape(); }
  DType dtype() const { return codes_.dtype(); }

  /// The scale and the zero point of a grid per tensor.
  double q_scale() const;
  int64_t q_zero_point() const;
  /// The parts of a grid per channel or per group.
  const Tensor& q_per_channel_scales() const;
  Tensor q_per_channel_zero_points() const;
  int64_t q_per_channel_axis() const;

 private:
  explicit QuantizedTensor(const Grid& grid);
  const Grid& grid_if(bool per_channel, const char* op) const;

  Grid grid_;
  Tensor codes_;
};

/// Quantizes over the whole range of `dtype`: uint8, int8 or int16.
QuantizedTensor quantize_per_tensor(const Tensor& x, double scale, int64_t zero_point, DType dtype);
/// The same with a grid for each index along `axis`. Zero points given as floats are not rounded.
QuantizedTensor quantize_per_channel(const Tensor& x, const Tensor& scales,
                                     const Tensor& zero_points, int64_t axis, DType dtype);
/// On the affine grid that covers `x`.
QuantizedTensor quantize_per_tensor_dynamic(const Tensor& x, DType dtype,
                                            bool reduce_range = false);

/// The values, and then the grid.
std::string to_string(const QuantizedTensor& x);
std::ostream& operator<<(std::ostream& stream, const QuantizedTensor& x);

}  // namespace stepgrad::quant
