#pragma once

// Moves between one vector of int32 and two of float64, which xsimd has no call for.

#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad::simd {

using Doubles = Batch<double>;

struct DoublePair {
  Doubles low, high;
};

STEPGRAD_INLINE DoublePair to_doubles(Ints x) {
#if defined(STEPGRAD_ISA_AVX512)
  return {_mm512_cvtepi32_pd(_mm512_castsi512_si256(x)),
          _mm512_cvtepi32_pd(_mm512_extracti64x4_epi64(x, 1))};
#elif defined(STEPGRAD_ISA_AVX2)
  return {_mm256_cvtepi32_pd(_mm256_castsi256_si128(x)),
          _mm256_cvtepi32_pd(_mm256_extracti128_si256(x, 1))};
#elif defined(__x86_64__)
  return {_mm_cvtepi32_pd(x), _mm_cvtepi32_pd(_mm_unpackhi_epi64(x, x))};
#else
  return {vcvtq_f64_s64(vmovl_s32(vget_low_s32(x))), vcvtq_f64_s64(vmovl_high_s32(x))};
#endif
}

/// To nearest, ties to even. What is beyond int32 saturates.
STEPGRAD_INLINE Ints round_to_ints(Doubles low, Doubles high) {
#ifdef __x86_64__
  // x86 gives INT32_MIN for either overflow.
  low = at_most(low, Doubles(INT32_MAX));
  high = at_most(high, Doubles(INT32_MAX));
#endif
#if defined(STEPGRAD_ISA_AVX512)
  return _mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvtpd_epi32(low)),
                            _mm512_cvtpd_epi32(high), 1);
#elif defined(STEPGRAD_ISA_AVX2)
  return _mm256_set_m128i(_mm256_cvtpd_epi32(high), _mm256_cvtpd_epi32(low));
#elif defined(__x86_64__)
  return _mm_unpacklo_epi64(_mm_cvtpd_epi32(low), _mm_cvtpd_epi32(high));
#else
  return vcombine_s32(vqmovn_s64(vcvtnq_s64_f64(low)), vqmovn_s64(vcvtnq_s64_f64(high)));
#endif
}

}  // namespace stepgrad::simd
