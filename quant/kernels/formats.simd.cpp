// Rounding to small floats and to tables of values, with a scale for each block.
#include <cfloat>
#include <stepgrad/core/simd/simd.hpp>
#include <stepgrad/quant/kernels/formats.hpp>

namespace stepgrad::quant {
namespace {

using namespace simd;

/// The power of two at or below the magnitude: infinity's bits are a mask of the exponent.
STEPGRAD_INLINE Floats binade(Floats x) { return x & Floats(__builtin_inff()); }

/// Infinite if any value is not finite.
STEPGRAD_INLINE float block_magnitude(const float* x, int64_t length, bool power_of_two) {
  Floats most(0.F);
  for_each_vector(length, [&](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    const Floats v = load(x + i, count);
    // The binade of NaN is infinity, and of any other value no more than its magnitude.
    most = at_least(at_least(binade(v), xsimd::abs(v)), most);
  });
  float each[lanes];
  store(each, power_of_two ? binade(most) : most);
  float largest = 0;
  for (const float lane : each) largest = lane > largest ? lane : largest;
  return largest;
}

/// Adding a number whose last bit is the format's step at `u` rounds to it, with ties to even.
STEPGRAD_INLINE Floats nearest_float(const FormatRounding& format, Floats u) {
  u = at_most(at_least(u, Floats(format.values[0])), Floats(format.values[format.count - 1]));
  const Floats large = at_least(binade(u), Floats(format.least_normal)) * format.shifter;
  return (u + large) - large;
}

STEPGRAD_INLINE Floats nearest_entry(const FormatRounding& format, Floats u) {
  Floats nearest(format.values[0]);
  for (int64_t i = 1; i < format.count; ++i) {
    const Floats middle(0.5F * format.values[i - 1] + 0.5F * format.values[i]);
    nearest = xsimd::select(u > middle, Floats(format.values[i]), nearest);
  }
  return nearest;
}

bool round_block(const FormatRounding& given, const float* x, int64_t length, float* result) {
  const FormatRounding format = given;  // So that no store can change it.
  const float magnitude = block_magnitude(x, length, format.power_of_two);
  if (magnitude > FLT_MAX) return false;
  float scale = format.reach > 0 ? magnitude / format.reach : 1;
  if (scale < FLT_MIN) scale = FLT_MIN;
  const float inverse = 1 / scale;
  for_each_vector(length, [&](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    const Floats u = load(x + i, count) * inverse;
    const Floats nearest = format.shifter > 0 ? nearest_float(format, u) : nearest_entry(format, u);
    store(result + i, nearest * scale, count);
  });
  return true;
}

constexpr FormatKernels format_kernels{round_block};

}  // namespace
}  // namespace stepgrad::quant

template <>
const stepgrad::quant::FormatKernels&
stepgrad::kernels_for<stepgrad::quant::FormatKernels, stepgrad::simd::isa>() {
  return quant::format_kernels;
}
