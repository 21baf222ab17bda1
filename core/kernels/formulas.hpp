#pragma once

// Each elementwise function, written once for V = a SIMD vector of floats, double or int64_t.

#include <cmath>
#include <stepgrad/core/kernels/elementwise.hpp>
#include <stepgrad/core/kernels/exp.hpp>
#include <type_traits>

namespace stepgrad::formulas {

// For numbers. Argument-dependent lookup finds xsimd's functions for vectors.
using std::sqrt, std::exp, std::log, std::log1p, std::log2, std::sin, std::cos, std::erf,
    std::floor, std::ceil, std::nearbyint, std::trunc, std::tanh;

template <class T>
[[gnu::always_inline]] inline T select(bool condition, T a, T b) {
  return condition ? a : b;
}

/// Not `x != x`: in xsimd 8 on AVX, that is false for NaN.
template <class V>
[[gnu::always_inline]] inline auto is_nan(V x) {
  return !(x == x);  // NOLINT(misc-redundant-expression)
}

/// Integers overflow by wrapping around, which C++ promises only for unsigned ones.
template <class V>
using Wrapping = std::conditional_t<std::is_integral_v<V>, uint64_t, V>;

template <class V>
V power(V base, V exponent) {
  if constexpr (std::is_integral_v<V>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    uint64_t result = 1;
    uint64_t factor = base;
    for (uint64_t bits = exponent; bits != 0; bits >>= 1, factor *= factor) {
      if ((bits & 1) != 0) result *= factor;
    }
    return static_cast<V>(result);
  } else {
    return std::pow(base, exponent);
  }
}

inline constexpr double sqrt_half = 0.70710678118654752440;
inline constexpr double normal_peak = 0.39894228040143267794;  // 1 / sqrt(2 pi)
inline constexpr double gelu_cubic = 0.044715;

template <class V>
[[gnu::always_inline]] inline V logistic(V x) {
  return V(1) / (V(1) + exp(-x));
}

template <class V>
[[gnu::always_inline]] inline V normal_cdf(V x) {
  if constexpr (std::is_floating_point_v<V>) {
    return 0.5 * (1 + erf(x * sqrt_half));
  } else {  // Abramowitz and Stegun's 7.1.26: as exact as a float near 1, and faster than erf.
    const V t = V(1) / fma(V(0.3275911 * sqrt_half), abs(x), V(1));
    V series = fma(t, fma(t, V(1.061405429 / 2), V(-1.453152027 / 2)), V(1.421413741 / 2));
    series = fma(t, fma(t, series, V(-0.284496736 / 2)), V(0.254829592 / 2));
    const V tail = series * t * exp_nonpositive(V(-0.5) * x * x);
    return select(x > V(0), V(1) - tail, tail);
  }
}

/// The tanh approximation of `normal_cdf`, by (1 + tanh(u)) / 2 = logistic(2u).
template <class V>
[[gnu::always_inline]] inline V gelu_gate(V x) {
  return logistic(V(4 * normal_peak) * x * (V(1) + V(gelu_cubic) * x * x));
}

/// In the gradients, `a` is the op's input (its output, for tanh and sigmoid) and `b` the gradient
/// of its output. Tests give 1 or 0.
template <Formula f, class V>
[[gnu::always_inline]] inline V evaluate(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  using F = Formula;
  using W = Wrapping<V>;
  [[maybe_unused]] const V zero(0);
  [[maybe_unused]] const V one(1);

  if constexpr (f == F::add) return V(W(a) + W(b));
  if constexpr (f == F::sub) return V(W(a) - W(b));
  if constexpr (f == F::mul) return V(W(a) * W(b));
  if constexpr (f == F::div) return a / b;
  if constexpr (f == F::neg) return V(-W(a));
  if constexpr (f == F::square) return V(W(a) * W(a));
  if constexpr (f == F::pow) return power(a, b);
  if constexpr (f == F::abs) return select(a <= zero, V(W(zero) - W(a)), a);
  if constexpr (f == F::sign) return select(a > zero, one, select(a < zero, -one, zero));
  // NOLINTBEGIN(misc-redundant-expression): a NaN is not equal to itself.
  if constexpr (f == F::maximum) return select(a == a, select(a > b, a, b), a);
  if constexpr (f == F::minimum) return select(a == a, select(a < b, a, b), a);
  // NOLINTEND(misc-redundant-expression)
  if constexpr (f == F::clamp) return evaluate<F::minimum>(evaluate<F::maximum>(a, b, b), c, c);
  if constexpr (f == F::between) return select(a <= b || a >= c || is_nan(a), zero, one);
  if constexpr (f == F::where) return select(c == zero, b, a);
  if constexpr (f == F::mul_add) return V(W(a) * W(b) + W(c));

  if constexpr (f == F::eq) return select(a == b, one, zero);
  if constexpr (f == F::ne) return select(a == b, zero, one);
  if constexpr (f == F::lt) return select(a < b, one, zero);
  if constexpr (f == F::le) return select(a <= b, one, zero);
  if constexpr (f == F::logical_and) return select(a == zero || b == zero, zero, one);
  if constexpr (f == F::logical_or) return select(a == zero && b == zero, zero, one);
  if constexpr (f == F::logical_xor) {  // On AVX-512, xsimd 8's ^ of two masks is their |.
    return select(a == zero, select(b == zero, zero, one), select(b == zero, one, zero));
  }
  if constexpr (f == F::logical_not) return select(a == zero, one, zero);
  if constexpr (f == F::isfinite) return select(a * zero == zero, one, zero);

  if constexpr (f == F::sqrt) return sqrt(a);
  if constexpr (f == F::rsqrt) return one / sqrt(a);
  if constexpr (f == F::reciprocal) return one / a;
  if constexpr (f == F::exp) return exp(a);
  if constexpr (f == F::log) return log(a);
  if constexpr (f == F::log1p) return log1p(a);
  if constexpr (f == F::log2) return log2(a);
  if constexpr (f == F::sin) return sin(a);
  if constexpr (f == F::cos) return cos(a);
  if constexpr (f == F::erf) return erf(a);
  if constexpr (f == F::floor) return floor(a);
  if constexpr (f == F::ceil) return ceil(a);
  if constexpr (f == F::round) return nearbyint(a);
  if constexpr (f == F::trunc) return trunc(a);

  if constexpr (f == F::tanh) return tanh(a);
  if constexpr (f == F::tanh_grad) return b * (one - a * a);
  if constexpr (f == F::sigmoid) return logistic(a);
  if constexpr (f == F::sigmoid_grad) return b * a * (one - a);
  if constexpr (f == F::silu) return a * logistic(a);
  if constexpr (f == F::silu_grad) {
    const V gate = logistic(a);
    return b * gate * (one + a * (one - gate));
  }
  if constexpr (f == F::gelu) return a * normal_cdf(a);
  if constexpr (f == F::gelu_grad) {
    return b * (normal_cdf(a) + a * V(normal_peak) * exp_nonpositive(V(-0.5) * a * a));
  }
  if constexpr (f == F::gelu_tanh) return a * gelu_gate(a);
  if constexpr (f == F::gelu_tanh_grad) {
    const V gate = gelu_gate(a);
    const V slope = V(4 * normal_peak) * (one + V(3 * gelu_cubic) * a * a);
    return b * gate * (one + a * (one - gate) * slope);
  }
  if constexpr (f == F::leaky_relu) return select(a > zero, a, a * b);
  if constexpr (f == F::leaky_relu_grad) return select(a > zero, b, b * c);
  if constexpr (f == F::softplus) return select(a * b > c, a, log1p(exp(a * b)) / b);
  if constexpr (f == F::softplus_slope) return select(a * b > c, one, logistic(a * b));

  // Binary cross-entropy of the probability or logit `a`, for the target `b`.
  if constexpr (f == F::bce) {
    const V floor(-100);
    return (b - one) * evaluate<F::maximum>(log1p(-a), floor, c) -
           b * evaluate<F::maximum>(log(a), floor, c);
  }
  if constexpr (f == F::bce_grad)
    return c * (a - b) / evaluate<F::maximum>(a * (one - a), V(1e-12), c);
  if constexpr (f == F::logit_bce) {  // `c` is the target times the weight of positives.
    const V tail = log1p(exp(-evaluate<F::abs>(a, a, a)));
    return c * select(a < zero, tail - a, tail) + (one - b) * select(a < zero, tail, tail + a);
  }
  if constexpr (f == F::logit_bce_slope) {
    const V odds = exp(-evaluate<F::abs>(a, a, a));
    return select(a < zero, (one - b) * odds - c, one - b - c * odds) / (one + odds);
  }
}

}  // namespace stepgrad::formulas
