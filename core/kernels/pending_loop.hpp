#pragma once

// For `.simd.cpp` files: the loops by which a kernel fuses with batch norm and ReLU.

#include <stepgrad/core/kernels/pending.hpp>
#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad::simd {

/// One vector of a span. Lanes from `count` on repeat the first.
struct PendingVector {
  int64_t i, count;
  int64_t phase;  ///< Where in the period it lies.
  bool has_affine;
  Floats source, slope, unclamped, value;
};

template <class Body>
STEPGRAD_INLINE void for_each_value(const PendingSpan& whole, Body body) {
  const PendingSpan span = whole;  // A copy, which stores through float pointers cannot change.
  const Floats low(span.low);
  const Floats high(span.high);
  if (span.slope == nullptr) {
    return for_each_vector(span.length, [&](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const Floats x = load(span.source + i, count, span.source[i]);
      body(PendingVector{i, count, 0, false, x, x, x, at_most(at_least(x, low), high)});
    });
  }
  for (int64_t row = 0; row < span.length; row += span.period) {
    const int64_t length = smaller(span.period, span.length - row);
    for_each_vector(length, [&](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const Floats x = load(span.source + row + c, count, span.source[row + c]);
      const Floats slope = load(span.slope + c, count, span.slope[c]);
      const Floats y = xsimd::fma(x, slope, load(span.shift + c, count, span.shift[c]));
      body(PendingVector{row + c, count, c, true, x, slope, y, at_most(at_least(y, low), high)});
    });
  }
}

STEPGRAD_INLINE void add_to(float* sums, Floats values, int64_t count) {
  store(sums, load(sums, count) + values, count);
}

/// Takes the gradient of an op's result back to the source and the affine map. `through(value,
/// grad)` is the op's own part of the chain rule; unused lanes of `grad` are 0.
template <class Through>
STEPGRAD_INLINE void backward_through(const PendingSpan& span, const float* grad,
                                      float* source_grad, Through through) {
  // An infinite bound stops no gradient, so it becomes NaN, which no value reaches.
  const Floats low(__builtin_isinf(span.low) ? __builtin_nanf("") : span.low);
  const Floats high(__builtin_isinf(span.high) ? __builtin_nanf("") : span.high);
  float* const slope_grad = span.sums;
  float* const shift_grad = span.sums + span.period;
  for_each_value(span, [&](const PendingVector& v) STEPGRAD_INLINE_LAMBDA {
    const Floats upstream = through(v.value, load(grad + v.i, v.count));
    const Floats g =
        xsimd::select((v.unclamped <= low) | (v.unclamped >= high), Floats(0.F), upstream);
    store(source_grad + v.i, v.has_affine ? g * v.slope : g, v.count);
    if (v.has_affine) {
      add_to(slope_grad + v.phase, g * v.source, v.count);
      add_to(shift_grad + v.phase, g, v.count);
    }
  });
}

}  // namespace stepgrad::simd
