#pragma once

#include <stepgrad/core/ops/operand.hpp>

// Operands broadcast, and their dtypes are promoted, as in PyTorch.
namespace stepgrad {

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// True division: integers give float32.
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);
Tensor pow(const Operand& base, const Operand& exponent);

/// NaN wins. Equal operands share the gradient.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

/// Either bound may be `{}`. NaN stays NaN, and a value on a bound gets no gradient.
Tensor clamp(const Tensor& x, std::optional<Scalar> min, std::optional<Scalar> max = {});
/// `minimum(maximum(x, min), max)`, where either bound may be undefined.
Tensor clamp(const Tensor& x, const Tensor& min, const Tensor& max = {});

/// These write into the memory of `a`, unless a gradient or an interceptor has to follow the op.
/// Then every handle to `a` comes to stand for a new tensor, and views of `a` keep the old values.
const Tensor& operator+=(const Tensor& a, const Operand& b);
const Tensor& operator-=(const Tensor& a, const Operand& b);
const Tensor& operator*=(const Tensor& a, const Operand& b);
const Tensor& operator/=(const Tensor& a, const Operand& b);

}  // namespace stepgrad
