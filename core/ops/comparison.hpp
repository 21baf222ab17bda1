#pragma once

#include <stepgrad/core/ops/operand.hpp>

// Ops that make bool tensors, and ops that choose by them.
namespace stepgrad {

Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);

// Any value but 0 is true.
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);
Tensor logical_not(const Tensor& x);

Tensor isnan(const Tensor& x);
Tensor isfinite(const Tensor& x);

/// `a` where the bool tensor `condition` is true, and `b` elsewhere.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
/// `x`, with `value` where the bool tensor `mask` is true.
Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value);

/// Whether shapes and values are the same. NaN equals nothing.
bool equal(const Tensor& a, const Tensor& b);
/// Whether |a - b| <= atol + rtol |b| everywhere.
bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

}  // namespace stepgrad
