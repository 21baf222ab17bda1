#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad::quant {

/// A tensor as 2^bits evenly spaced levels from its minimum to its maximum. Unlike a `Grid`, they
/// need not include 0.
struct UniformLevels {
  Tensor levels;  ///< uint8 up to 8 bits, else int16.
  float min, max;
  int bits;
};

/// `bits` is 1 to 15, and `x` is finite float32.
UniformLevels uniform_quantize(const Tensor& x, int bits);
Tensor uniform_unquantize(const UniformLevels& quantized);

/// The same with a width for each run of `group_size` elements, in row-major order.
struct GroupedLevels {
  Tensor levels;  ///< int16.
  float min, max;
  Tensor bits;  ///< A vector of integers from 1 to 15.
  int64_t group_size;
};

GroupedLevels uniform_quantize(const Tensor& x, const Tensor& bits, int64_t group_size);
Tensor uniform_unquantize(const GroupedLevels& quantized);

/// One number for each such run, as a tensor that broadcasts to `shape`. It is differentiable.
Tensor spread_groups(const Tensor& values, int64_t group_size, const Shape& shape);

/// Throws unless `bits` is a whole number from 1 to 15.
int checked_uniform_bits(double bits);

}  // namespace stepgrad::quant
