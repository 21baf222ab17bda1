#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace stepgrad::formulas {

/// exp(x) for x <= 0, for a number or a vector of floats. Without overflow to care for, a vector
/// takes half the time of xsimd's, and is within 3 units in the last place, or 0 below 2^-126.
template <class V>
[[gnu::always_inline]] inline V exp_nonpositive(V x) {
  if constexpr (std::is_floating_point_v<V>) {
    return std::exp(x);
  } else {
    // exp(x) = 2^n exp(r), with r = x - n ln(2). Adding `whole` rounds, and leaves n + 127 in the
    // low bits, from where a shift makes it a float's exponent.
    const V whole(0x1.8p23F + 127);
    const V least(-88.F);
    x.data = least.data > x.data ? least.data : x.data;
    const V biased = fma(x, V(1.44269504F), whole);
    const V n = biased - whole;
    const V r = fma(n, V(2.12194440e-4F), fma(n, V(-0.693359375F), x));
    V series = fma(r, V(1 / 720.F), V(1 / 120.F));
    series = fma(r, fma(r, series, V(1 / 24.F)), V(1 / 6.F));
    series = fma(r, fma(r, fma(r, series, V(0.5F)), V(1.F)), V(1.F));
    // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
    typedef uint32_t Bits __attribute__((vector_size(sizeof(V))));
    return series *
           V(__builtin_bit_cast(decltype(x.data), __builtin_bit_cast(Bits, biased.data) << 23));
  }
}

}  // namespace stepgrad::formulas
