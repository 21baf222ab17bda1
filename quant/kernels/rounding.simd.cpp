// Fake quantization and its straight-through gradient, fused with whatever is pending.
#include <stepgrad/core/kernels/pending_loop.hpp>
#include <stepgrad/core/simd/bytes.hpp>
#include <stepgrad/quant/kernels/rounding.hpp>

namespace stepgrad::quant {
namespace {

using namespace simd;

/// A vector on its way onto the grid.
struct Rounded {
  Floats u, nearest, clamped;
};

/// Adding a float too large to have a fraction rounds to nearest, ties to even, on every
/// instruction set. Values beyond 2^22 come out inexact but still large, and are clamped anyway.
/// A `common` grid has neither an offset nor odd codes.
template <bool common>
STEPGRAD_INLINE Rounded round_to(const Rounding& grid, Floats x) {
  const Floats u = common ? x * grid.inverse_scale : x * grid.inverse_scale + grid.offset;
  const bool odd = !common && grid.odd;
  const Floats large(odd ? 0x1.8p24F : 0x1.8p23F);  // The larger ones are all even.
  Floats nearest = (u + large) - large;
  if (odd) nearest += xsimd::select(u < nearest, Floats(-1.F), Floats(1.F));
  return {u, nearest, at_most(at_least(nearest, Floats(grid.low)), Floats(grid.high))};
}

bool is_common(const Rounding& grid) { return grid.offset == 0 && !grid.odd; }

/// Sums the squares of what clamping cut off, which a NaN turns to NaN.
class Watch {
 public:
  STEPGRAD_INLINE void note(const Rounded& r) {
    const Floats cut = r.nearest - r.clamped;
    sum_ = xsimd::fma(cut, cut, sum_);
  }
  STEPGRAD_INLINE SpanFlags flags() const {
    const float total = sum_lanes(sum_);
    return {__builtin_isnan(total) != 0, total > 0};
  }

 private:
  Floats sum_ = Floats(0.F);
};

template <class Write>
STEPGRAD_INLINE SpanFlags round_span(const PendingSpan& span, Rounding grid, Write write) {
  Watch watch;
  for_each_value(span, [&](const PendingVector& v) STEPGRAD_INLINE_LAMBDA {
    const Rounded r = round_to<false>(grid, v.value);
    watch.note(r);
    write(v, r.clamped);
  });
  return watch.flags();
}

SpanFlags any_to_bytes(const PendingSpan& span, Rounding grid, uint8_t* bytes) {
  return round_span(span, grid, [=](const PendingVector& v, Floats r) STEPGRAD_INLINE_LAMBDA {
    store_bytes(bytes + v.i, xsimd::to_int(r - grid.low), v.count);
  });
}

/// On a common grid, all but the rounding itself is done in int16, on twice as many at a time.
/// Rounding keeps order, so a ReLU's bounds become bounds on the codes.
SpanFlags to_bytes(const PendingSpan& span, const Rounding& given, uint8_t* bytes) {
  const Rounding grid = given;
  if (!is_common(grid)) return any_to_bytes(span, grid, bytes);
  const auto halves = [](float code) { return Halves(static_cast<int16_t>(code)); };
  const Halves low = halves(round_to<true>(grid, Floats(span.low)).clamped.data[0]);
  const Halves high = halves(round_to<true>(grid, Floats(span.high)).clamped.data[0]);
  const Halves first_code = halves(grid.low);
  Halves least = halves(0);
  Halves most = halves(0);
  constexpr int64_t width = lanes;
  for_each_period(span, [&](int64_t length, auto vector_at) STEPGRAD_INLINE_LAMBDA {
    const auto two = [&](const PendingVector& a, const PendingVector& b) STEPGRAD_INLINE_LAMBDA {
      const Halves codes = saturate_to_halves(nearest_ints(a.unclamped * grid.inverse_scale),
                                              nearest_ints(b.unclamped * grid.inverse_scale));
      least = xsimd::min(least, codes);
      most = xsimd::max(most, codes);
      return xsimd::min(xsimd::max(codes, low), high) - first_code;
    };
    int64_t c = 0;
    for (; c + 4 * width <= length; c += 4 * width) {
      const auto at = [&](int64_t j)
                          STEPGRAD_INLINE_LAMBDA { return vector_at(c + j * width, width); };
      store(bytes + at(0).i, saturate_to_bytes(two(at(0), at(1)), two(at(2), at(3))));
    }
    for_each_vector(length - c, [&](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const PendingVector v = vector_at(c + i, count);
      const Halves codes = two(v, v);
      uint8_t all[4 * width];
      store(all, saturate_to_bytes(codes, codes));
      store_bytes(bytes + v.i, load_bytes(all), count);
    });
  });
  // NaN, and numbers beyond int32, look like the lowest int16. The long way tells them apart.
  if (xsimd::any(least == halves(INT16_MIN))) return any_to_bytes(span, grid, bytes);
  return {false, xsimd::any(least < first_code) || xsimd::any(most > halves(grid.high))};
}

SpanFlags to_values(const PendingSpan& span, const Rounding& grid, float* values) {
  return round_span(span, grid, [=](const PendingVector& v, Floats r) STEPGRAD_INLINE_LAMBDA {
    store(values + v.i, (r - grid.offset) * grid.scale, v.count);
  });
}

SpanFlags to_codes(const PendingSpan& span, const Rounding& grid, int32_t quant_min,
                   int32_t* codes) {
  return round_span(span, grid, [=](const PendingVector& v, Floats r) STEPGRAD_INLINE_LAMBDA {
    store(codes + v.i, xsimd::to_int(r - grid.low) + quant_min, v.count);
  });
}

template <bool common>
STEPGRAD_INLINE RoundingGrads backward_span(const PendingSpan& span, Rounding grid,
                                            const float* grad, float* source_grad) {
  Floats scale_grad(0.F);
  Floats clipped(0.F);
  const ClampGradient through_clamp(span);
  backward_through(span, grad, source_grad,
                   [&](const PendingVector& v, Floats g) STEPGRAD_INLINE_LAMBDA {
                     const Rounded r = round_to<common>(grid, v.value);
                     const Floats passed = where_equal(r.nearest, r.clamped, g);

                     const Floats followed =
                         common ? where_equal(r.nearest, r.clamped, r.u)
                                : xsimd::select(r.nearest == r.clamped, r.u, Floats(grid.offset));
                     scale_grad = xsimd::fma(g, r.clamped - followed, scale_grad);
                     clipped += g - passed;
                     return through_clamp(v, passed);
                   });
  return {sum_lanes(scale_grad), sum_lanes(clipped)};
}

/// The float nearest to 0 that is clamped, on the side of `edge`. The search takes a step or two.
float first_clamped(const Rounding& grid, float edge) {
  const auto step = [](float x, int32_t outwards) {
    return __builtin_bit_cast(float, __builtin_bit_cast(int32_t, x) + outwards);
  };
  const auto is_clamped = [&](float x) {
    const Rounded r = round_to<true>(grid, Floats(x));
    return r.nearest.data[0] != r.clamped.data[0];
  };
  float x = edge * grid.scale;
  while (!is_clamped(x)) x = step(x, 1);
  while (is_clamped(step(x, -1))) x = step(x, -1);
  return x;
}

RoundingGrads backward(const PendingSpan& span, const Rounding& grid, bool for_grid,
                       const float* grad, float* source_grad) {
  if (!is_common(grid) || grid.low > 0 || grid.high < 0)
    return backward_span<false>(span, grid, grad, source_grad);
  if (for_grid) return backward_span<true>(span, grid, grad, source_grad);
  // The grid stops gradients just as a ReLU does, so one pair of bounds serves for both.
  const Floats low(-smaller(-span.low, -first_clamped(grid, grid.low - 0.5F)));
  const Floats high(smaller(span.high, first_clamped(grid, grid.high + 0.5F)));
  backward_through(span, grad, source_grad,
                   [&](const PendingVector& v, Floats g) STEPGRAD_INLINE_LAMBDA {
                     return where_less(low, v.unclamped, where_less(v.unclamped, high, g));
                   });
  return {};
}

constexpr RoundingKernels rounding_kernels{to_bytes, to_values, to_codes, backward};

}  // namespace
}  // namespace stepgrad::quant

template <>
const stepgrad::quant::RoundingKernels&
stepgrad::kernels_for<stepgrad::quant::RoundingKernels, stepgrad::simd::isa>() {
  return quant::rounding_kernels;
}
