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
  STEPGRAD_INLINE void note(const Watch& other) { sum_ += other.sum_; }
  STEPGRAD_INLINE Met met() const {
    const float total = sum_lanes(sum_);
    return {__builtin_isnan(total) != 0, total > 0};
  }

 private:
  Floats sum_ = Floats(0.F);
};

template <bool common>
STEPGRAD_INLINE Met bytes_of(const PendingSpan& span, Rounding grid, uint8_t* bytes) {
  constexpr int64_t width = lanes;
  Watch watch;
  const auto byte = [&](const PendingVector& v, Watch& by) STEPGRAD_INLINE_LAMBDA {
    const Rounded r = round_to<common>(grid, v.value);
    by.note(r);
    return xsimd::to_int(r.clamped - grid.low);
  };
  for_each_period(span, [&](int64_t length, auto vector_at) STEPGRAD_INLINE_LAMBDA {
    int64_t c = 0;
    for (; common && c + 4 * width <= length; c += 4 * width) {
      Watch four;
      const PendingVector first = vector_at(c, width);
      const Ints words[4]{byte(first, four), byte(vector_at(c + width, width), four),
                          byte(vector_at(c + 2 * width, width), four),
                          byte(vector_at(c + 3 * width, width), four)};
      store(bytes + first.i, saturate_to_bytes(words[0], words[1], words[2], words[3]));
      watch.note(four);
    }
    for_each_vector(length - c, [&](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const PendingVector v = vector_at(c + i, count);
      store_bytes(bytes + v.i, byte(v, watch), count);
    });
  });
  return watch.met();
}

Met to_bytes(const PendingSpan& span, const Rounding& grid, uint8_t* bytes) {
  return is_common(grid) ? bytes_of<true>(span, grid, bytes) : bytes_of<false>(span, grid, bytes);
}

template <class Write>
STEPGRAD_INLINE Met round_span(const PendingSpan& span, Rounding grid, Write write) {
  Watch watch;
  for_each_value(span, [&](const PendingVector& v) STEPGRAD_INLINE_LAMBDA {
    const Rounded r = round_to<false>(grid, v.value);
    watch.note(r);
    write(v, r.clamped);
  });
  return watch.met();
}

Met to_values(const PendingSpan& span, const Rounding& grid, float* values) {
  return round_span(span, grid, [=](const PendingVector& v, Floats r) STEPGRAD_INLINE_LAMBDA {
    store(values + v.i, (r - grid.offset) * grid.scale, v.count);
  });
}

Met to_codes(const PendingSpan& span, const Rounding& grid, int32_t quant_min, int32_t* codes) {
  return round_span(span, grid, [=](const PendingVector& v, Floats r) STEPGRAD_INLINE_LAMBDA {
    store(codes + v.i, xsimd::to_int(r - grid.low) + quant_min, v.count);
  });
}

template <bool common, bool for_grid>
STEPGRAD_INLINE RoundingGrads backward_span(const PendingSpan& span, Rounding grid,
                                            const float* grad, float* source_grad) {
  Floats scale_grad(0.F);
  Floats clipped(0.F);
  backward_through(span, grad, source_grad, [&](Floats x, Floats g) STEPGRAD_INLINE_LAMBDA {
    const Rounded r = round_to<common>(grid, x);
    const Floats passed = where_equal(r.nearest, r.clamped, g);
    if constexpr (for_grid) {
      const Floats followed = common
                                  ? where_equal(r.nearest, r.clamped, r.u)
                                  : xsimd::select(r.nearest == r.clamped, r.u, Floats(grid.offset));
      scale_grad = xsimd::fma(g, r.clamped - followed, scale_grad);
      clipped += g - passed;
    }
    return passed;
  });
  return {sum_lanes(scale_grad), sum_lanes(clipped)};
}

RoundingGrads backward(const PendingSpan& span, const Rounding& grid, bool for_grid,
                       const float* grad, float* source_grad) {
  if (!is_common(grid)) return backward_span<false, true>(span, grid, grad, source_grad);
  return for_grid ? backward_span<true, true>(span, grid, grad, source_grad)
                  : backward_span<true, false>(span, grid, grad, source_grad);
}

constexpr RoundingKernels rounding_kernels{to_bytes, to_values, to_codes, backward};

}  // namespace
}  // namespace stepgrad::quant

template <>
const stepgrad::quant::RoundingKernels&
stepgrad::kernels_for<stepgrad::quant::RoundingKernels, stepgrad::simd::isa>() {
  return quant::rounding_kernels;
}
