#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

// 16-bit floats are a way to store values, not a dtype: an int16 tensor holds their bit patterns.
// Autograd and interceptors see none of these calls.
namespace stepgrad {

/// IEEE half precision, from float32. Ties go to even, and from 65520 up the result is infinite.
Tensor to_float16_bits(const Tensor& values);
/// The exact float32 values of half-precision bit patterns.
Tensor from_float16_bits(const Tensor& bits);
/// The same for bfloat16.
Tensor from_bfloat16_bits(const Tensor& bits);

/// The nearest values that half precision holds, as float32.
inline Tensor round_to_float16(const Tensor& values) {
  return from_float16_bits(to_float16_bits(values));
}

}  // namespace stepgrad
