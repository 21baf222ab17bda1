#include <stepgrad/core/kernels/pending_loop.hpp>

namespace stepgrad {
namespace {

using namespace simd;

void apply(const PendingSpan& span, float* values) {
  for_each_value(span, [=](const PendingVector& v)
                           STEPGRAD_INLINE_LAMBDA { store(values + v.i, v.value, v.count); });
}

void add(const PendingSpan& span, const float* addend, float* values) {
  for_each_value(span, [=](const PendingVector& v) STEPGRAD_INLINE_LAMBDA {
    prefetch_after(addend + v.i);
    store(values + v.i, v.value + load(addend + v.i, v.count), v.count);
  });
}

void apply_backward(const PendingSpan& span, const float* grad, float* source_grad) {
  backward_through(span, grad, source_grad, ClampGradient(span));
}

void moments(const PendingSpan& span) {
  float* const squares = span.sums;
  float* const sums = span.sums + span.period;
  for_each_value(span, [=](const PendingVector& v) STEPGRAD_INLINE_LAMBDA {
    float* sum = squares + v.phase;
    store(sum, xsimd::fma(v.unclamped, v.unclamped, load(sum, v.count)), v.count);
    add_to(sums + v.phase, v.unclamped, v.count);
  });
}

Extremes extremes(const PendingSpan& span) {
  Floats min(__builtin_inff());
  Floats max(-__builtin_inff());
  auto any_nan = xsimd::isnan(min);
  for_each_value(span, [&](const PendingVector& v) STEPGRAD_INLINE_LAMBDA {
    min = at_most(min, v.unclamped);
    max = at_least(max, v.unclamped);
    any_nan = any_nan | xsimd::isnan(v.unclamped);
  });
  if (xsimd::any(any_nan)) return {__builtin_nanf(""), __builtin_nanf("")};
  float mins[lanes];
  float maxes[lanes];
  store(mins, min);
  store(maxes, max);
  Extremes result{mins[0], maxes[0]};
  for (int i = 1; i < lanes; ++i) {
    result = {smaller(result.min, mins[i]), maxes[i] > result.max ? maxes[i] : result.max};
  }
  // Clamping keeps order, so it can wait until now.
  const auto clamp = [&](float x) { return smaller(x < span.low ? span.low : x, span.high); };
  return {clamp(result.min), clamp(result.max)};
}

}  // namespace

template <>
const PendingKernels& kernels_for<PendingKernels, simd::isa>() {
  static constexpr PendingKernels family{apply, add, apply_backward, moments, extremes};
  return family;
}

}  // namespace stepgrad
