#pragma once

#include <cstdint>

namespace stepgrad {

/// A function of up to three numbers. formulas.hpp defines each.
// clang-format off
enum class Formula {
  // For integers and floats.
  add, sub, mul, neg, abs, sign, square, maximum, minimum, pow, clamp, between, where,
  mul_add,
  eq, ne, lt, le, logical_and, logical_or, logical_xor, logical_not, isfinite,
  // For floats only.
  div, sqrt, rsqrt, reciprocal, exp, log, log1p, log2, sin, cos, erf, floor, ceil, round, trunc,
  tanh, sigmoid, gelu, gelu_tanh, silu, leaky_relu, softplus,
  tanh_grad, sigmoid_grad, gelu_grad, gelu_tanh_grad, silu_grad, leaky_relu_grad,
  softplus_slope, bce, bce_grad, logit_bce, logit_bce_slope,
  count
};
// clang-format on

inline constexpr int formula_count = static_cast<int>(Formula::count);
inline constexpr int integer_formula_count = static_cast<int>(Formula::div);

/// out[i] = formula(a[i], b[i], c[i]). `out` may be one of the operands.
template <class T>
using ElementwiseKernel = void (*)(T* out, const T* a, const T* b, const T* c, int64_t length);

struct ElementwiseKernels {
  ElementwiseKernel<float> of[formula_count];  ///< Null for `pow`, which is computed in float64.
  /// With `*b` for every b[i], and `*c` for every c[i]. Most are null.
  ElementwiseKernel<float> by_number[formula_count];
  ElementwiseKernel<double> pow;  ///< Exact enough for a float32 result only.
};

}  // namespace stepgrad
