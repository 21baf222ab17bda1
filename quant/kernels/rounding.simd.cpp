// Fake quantization and its straight-through gradient, fused with whatever is pending.
#include <stepgrad/core/kernels/pending_loop.hpp>
#include <stepgrad/core/simd/bytes.hpp>
#include <stepgrad/quant/kernels/rounding.hpp>

namespace stepgrad::quant {
namespace {

using namespace simd;

/// To nearest, ties to even, on every instruction set: floats this large have no fraction. Values
/// beyond 2^22 come out inexact but still large, so clamping afterwards gives the right result.
STEPGRAD_INLINE Floats round_to_even(Floats u) {
  const Floats large(0x1.8p23F);
  return (u + large) - large;
}

STEPGRAD_INLINE Floats round_for(const Rounding& grid, Floats u) {
  if (!grid.odd) return round_to_even(u);
  const Floats larger(0x1.8p24F);  // Floats this large are even.
  const Floats even = (u + larger) - larger;
  return even + xsimd::select(u < even, Floats(-1.F), Floats(1.F));
}

template <class Write>
STEPGRAD_INLINE bool round_span(const PendingSpan& span, Rounding grid, Write write) {
  auto any_nan = xsimd::isnan(Floats(0.F));
  for_each_value(span, [&](const PendingVector& v) STEPGRAD_INLINE_LAMBDA {
    const Floats u = v.value * grid.inverse_scale + grid.offset;
    any_nan = any_nan | xsimd::isnan(u);
    write(v, at_most(at_least(round_for(grid, u), Floats(grid.low)), Floats(grid.high)));
  });
  return xsimd::any(any_nan);
}

bool to_bytes(const PendingSpan& span, const Rounding& grid, uint8_t* bytes) {
  return round_span(span, grid, [=](const PendingVector& v, Floats r) STEPGRAD_INLINE_LAMBDA {
    store_bytes(bytes + v.i, xsimd::to_int(r - grid.low), v.count);
  });
}

bool to_values(const PendingSpan& span, const Rounding& grid, float* values) {
  return round_span(span, grid, [=](const PendingVector& v, Floats r) STEPGRAD_INLINE_LAMBDA {
    store(values + v.i, (r - grid.offset) * grid.scale, v.count);
  });
}

bool to_codes(const PendingSpan& span, const Rounding& grid, int32_t quant_min, int32_t* codes) {
  return round_span(span, grid, [=](const PendingVector& v, Floats r) STEPGRAD_INLINE_LAMBDA {
    store(codes + v.i, xsimd::to_int(r - grid.low) + quant_min, v.count);
  });
}

template <bool for_grid>
STEPGRAD_INLINE RoundingGrads backward_span(const PendingSpan& span, Rounding grid,
                                            const float* grad, float* source_grad) {
  const Floats zero(0.F);
  Floats scale_grad = zero;
  Floats clipped = zero;
  backward_through(span, grad, source_grad, [&](Floats x, Floats g) STEPGRAD_INLINE_LAMBDA {
    const Floats u = x * grid.inverse_scale + grid.offset;
    const Floats rounded = round_for(grid, u);
    const Floats r = at_most(at_least(rounded, Floats(grid.low)), Floats(grid.high));
    const auto inside = r == rounded;
    const Floats passed = xsimd::select(inside, g, zero);
    if constexpr (for_grid) {
      scale_grad += g * (r - xsimd::select(inside, u, Floats(grid.offset)));
      clipped += g - passed;
    }
    return passed;
  });
  return {sum_lanes(scale_grad), sum_lanes(clipped)};
}

RoundingGrads backward(const PendingSpan& span, const Rounding& grid, bool for_grid,
                       const float* grad, float* source_grad) {
  return for_grid ? backward_span<true>(span, grid, grad, source_grad)
                  : backward_span<false>(span, grid, grad, source_grad);
}

constexpr RoundingKernels rounding_kernels{to_bytes, to_values, to_codes, backward};

}  // namespace
}  // namespace stepgrad::quant

template <>
const stepgrad::quant::RoundingKernels&
stepgrad::kernels_for<stepgrad::quant::RoundingKernels, stepgrad::simd::isa>() {
  return quant::rounding_kernels;
}
