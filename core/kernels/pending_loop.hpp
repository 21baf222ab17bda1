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

/// These kernels do so much with each vector that the processor cannot look far enough ahead.
STEPGRAD_INLINE void prefetch_after(const float* place) { __builtin_prefetch(place + 512); }

/// Calls `body(length, vector_at)` for each period. `vector_at(phase, count)` is a PendingVector.
template <class Body>
STEPGRAD_INLINE void for_each_period(const PendingSpan& whole, Body body) {
  const PendingSpan span = whole;  // A copy, which stores through float pointers cannot change.
  const Floats low(span.low);
  const Floats high(span.high);
  if (span.slope == nullptr) {
    return body(span.length, [&](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      prefetch_after(span.source + i);
      const Floats x = load(span.source + i, count, span.source[i]);
      return PendingVector{i, count, 0, false, x, x, x, at_most(at_least(x, low), high)};
    });
  }
  for (int64_t row = 0; row < span.length; row += span.period) {
    const float* source = span.source + row;
    body(smaller(span.period, span.length - row), [&](int64_t c,
                                                      int64_t count) STEPGRAD_INLINE_LAMBDA {
      prefetch_after(source + c);
      const Floats x = load(source + c, count, source[c]);
      const Floats slope = load(span.slope + c, count, span.slope[c]);
      const Floats y = xsimd::fma(x, slope, load(span.shift + c, count, span.shift[c]));
      return PendingVector{row + c, count, c, true, x, slope, y, at_most(at_least(y, low), high)};
    });
  }
}

template <class Body>
STEPGRAD_INLINE void for_each_value(const PendingSpan& span, Body body) {
  for_each_period(span, [&](int64_t length, auto vector_at) STEPGRAD_INLINE_LAMBDA {
    for_each_vector(length, [&](int64_t c, int64_t count)
                                STEPGRAD_INLINE_LAMBDA { body(vector_at(c, count)); });
  });
}

STEPGRAD_INLINE void add_to(float* sums, Floats values, int64_t count) {
  store(sums, load(sums, count) + values, count);
}

// `x` where the comparison holds, and 0 elsewhere. xsimd's select takes longer.
STEPGRAD_INLINE Floats where_equal(Floats a, Floats b, Floats x) {
  return a.data == b.data ? x.data : Floats(0.F).data;
}
STEPGRAD_INLINE Floats where_less(Floats a, Floats b, Floats x) {
  return a.data < b.data ? x.data : Floats(0.F).data;
}

/// Stops the gradient where a span's bounds were reached. As in PyTorch, NaN reaches neither.
class ClampGradient {
 public:
  STEPGRAD_INLINE explicit ClampGradient(const PendingSpan& span)
      : low_(reachable(span.low)), high_(reachable(span.high)) {}

  STEPGRAD_INLINE Floats operator()(const PendingVector& v, Floats grad) const {
    const auto zero = Floats(0.F).data;
    const auto above = v.unclamped.data <= low_.data ? zero : grad.data;
    return v.unclamped.data >= high_.data ? zero : above;
  }

 private:
  static STEPGRAD_INLINE float reachable(float bound) {
    return __builtin_isinf(bound) ? __builtin_nanf("") : bound;
  }
  Floats low_, high_;
};

/// Takes the gradient of an op's result back to the source and the affine map. `through(vector,
/// grad)` takes it as far as the unclamped value; unused lanes of `grad` are 0.
template <class Through>
STEPGRAD_INLINE void backward_through(const PendingSpan& span, const float* grad,
                                      float* source_grad, Through through) {
  float* const slope_grad = span.sums;
  float* const shift_grad = span.sums + span.period;
  for_each_value(span, [&](const PendingVector& v) STEPGRAD_INLINE_LAMBDA {
    prefetch_after(grad + v.i);
    const Floats g = through(v, load(grad + v.i, v.count));
    store(source_grad + v.i, v.has_affine ? g * v.slope : g, v.count);
    if (v.has_affine) {
      float* sum = slope_grad + v.phase;
      store(sum, xsimd::fma(g, v.source, load(sum, v.count)), v.count);
      add_to(shift_grad + v.phase, g, v.count);
    }
  });
}

}  // namespace stepgrad::simd
