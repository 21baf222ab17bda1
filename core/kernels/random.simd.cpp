// Only exactly rounded operations are used, so every instruction set gives the same bits. xsimd's
// log and sin would not: they fuse multiplies and adds where the processor can.
#include <stepgrad/core/kernels/random.hpp>
#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad {
namespace {

using namespace simd;
using Words = Batch<uint32_t>;

constexpr int counters_per_block = random_block / 2;

STEPGRAD_INLINE void threefry(Words& x, Words& y, uint64_t key) {
  constexpr int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const auto low = static_cast<uint32_t>(key);
  const auto high = static_cast<uint32_t>(key >> 32);
  const uint32_t keys[3] = {low, high, low ^ high ^ 0x1BD11BDA};
  x += Words(low);
  y += Words(high);
#pragma GCC unroll 20
  for (uint32_t round = 0; round < 20; ++round) {
    x += y;
    y = ((y << rotations[round % 8]) | (y >> (32 - rotations[round % 8]))) ^ x;
    if (round % 4 != 3) continue;
    const uint32_t injection = round / 4 + 1;
    x += Words(keys[injection % 3]);
    y += Words(keys[(injection + 1) % 3] + injection);
  }
}

/// Calls `emit(to, x, y)`, which writes to `to` and to `to + counters_per_block`.
template <class T, class Emit>
STEPGRAD_INLINE void generate(T* out, uint64_t key, uint64_t first, int64_t blocks, Emit emit) {
  static constexpr uint32_t ramp[counters_per_block] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                        8, 9, 10, 11, 12, 13, 14, 15};
  for (int64_t block = 0; block < blocks; ++block) {
    const uint64_t counter = (first + block) * counters_per_block;
    for (int i = 0; i < counters_per_block; i += lanes) {
      Words x = load(ramp + i) + Words(static_cast<uint32_t>(counter));
      Words y(static_cast<uint32_t>(counter >> 32));
      threefry(x, y, key);
      emit(out + block * random_block + i, x, y);
    }
  }
}

STEPGRAD_INLINE Floats unit_interval(Words bits) {
  return xsimd::to_float(same_bits<int32_t>(bits >> 8)) * 0x1p-24F;
}

/// For x = m 2^e with m near 1, ln x = e ln 2 + 2 atanh((m - 1) / (m + 1)).
STEPGRAD_INLINE Floats logarithm(Floats x) {
  constexpr int32_t sqrt_half_bits = 0x3F3504F3;
  const Ints exponent = (same_bits<int32_t>(x) - sqrt_half_bits) >> 23;
  const auto m = same_bits<float>(same_bits<int32_t>(x) - (exponent << 23));
  const Floats s = (m - 1.F) / (m + 1.F);
  const Floats q = s * s;
  const Floats series = 2.F + q * (2.F / 3 + q * (2.F / 5 + q * (2.F / 7 + q * (2.F / 9))));
  return xsimd::to_float(exponent) * 0.69314718F + s * series;
}

/// The Taylor series of cos x (`first` = 1) or of sin x / x (2), for |x| up to pi / 2.
STEPGRAD_INLINE Floats taylor(Floats x, int first) {
  Floats result(1);
#pragma GCC unroll 6
  for (int k = first + 10; k >= first; k -= 2) {
    result = 1.F - result * (x * x * (1.F / static_cast<float>(k * (k + 1))));
  }
  return result;
}

void bits(uint32_t* out, uint64_t key, uint64_t first, int64_t blocks) {
  generate(out, key, first, blocks, [](uint32_t* to, Words x, Words y) STEPGRAD_INLINE_LAMBDA {
    store(to, x);
    store(to + counters_per_block, y);
  });
}

void uniform(float* out, uint64_t key, uint64_t first, int64_t blocks) {
  generate(out, key, first, blocks, [](float* to, Words x, Words y) STEPGRAD_INLINE_LAMBDA {
    store(to, unit_interval(x));
    store(to + counters_per_block, unit_interval(y));
  });
}

// Box and Muller's method on half a circle; a spare bit picks the half.
void normal(float* out, uint64_t key, uint64_t first, int64_t blocks) {
  generate(out, key, first, blocks, [](float* to, Words x, Words y) STEPGRAD_INLINE_LAMBDA {
    const Floats length = xsimd::sqrt(logarithm(1.F - unit_interval(x)) * -2.F);
    const auto radius = same_bits<float>(same_bits<uint32_t>(length) ^ (y << 31));
    const Floats angle = (unit_interval(y) - 0.5F) * 3.14159265F;
    store(to, radius * taylor(angle, 1));
    store(to + counters_per_block, radius * angle * taylor(angle, 2));
  });
}

}  // namespace

template <>
const RandomKernels& kernels_for<RandomKernels, simd::isa>() {
  static constexpr RandomKernels family{bits, uniform, normal};
  return family;
}

}  // namespace stepgrad
