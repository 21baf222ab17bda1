#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

// When both operands carry codes, these products are exact integer ones, on the int8 kernel.
namespace stepgrad {

/// The matrix product over the last two axes; the others broadcast. A vector counts as a row on the
/// left and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace stepgrad
