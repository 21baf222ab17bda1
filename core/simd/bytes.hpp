#pragma once

// Moves between bytes in memory and 32-bit lanes, which xsimd does one element at a time.

#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad::simd {

STEPGRAD_INLINE Ints load_bytes(const uint8_t* from) {
#if defined(STEPGRAD_ISA_AVX512)
  return _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(STEPGRAD_ISA_AVX2)
  return _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
#else
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
#ifdef __x86_64__
  const __m128i zero = _mm_setzero_si128();
  return _mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(word), zero), zero);
#else
  const uint16x8_t halves = vmovl_u8(vreinterpret_u8_s32(vdup_n_s32(word)));
  return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(halves)));
#endif
#endif
}

STEPGRAD_INLINE Batch<int16_t> load_bytes_as_halves(const uint8_t* from) {
#if defined(STEPGRAD_ISA_AVX512)
  return _mm512_cvtepu8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(STEPGRAD_ISA_AVX2)
  return _mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(__x86_64__)
  return _mm_unpacklo_epi8(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)),
                           _mm_setzero_si128());
#else
  return vreinterpretq_s16_u16(vmovl_u8(vld1_u8(from)));
#endif
}

using Halves = Batch<int16_t>;

/// Two vectors as one of int16, saturated, in an order that only `saturate_to_bytes` knows.
STEPGRAD_INLINE Halves saturate_to_halves(Ints a, Ints b) {
#if defined(STEPGRAD_ISA_AVX512)
  return _mm512_packs_epi32(a, b);
#elif defined(STEPGRAD_ISA_AVX2)
  return _mm256_packs_epi32(a, b);
#elif defined(__x86_64__)
  return _mm_packs_epi32(a, b);
#else
  return vcombine_s16(vqmovn_s32(a), vqmovn_s32(b));
#endif
}

/// Two of those as one vector of bytes, each clamped to 0 to 255.
STEPGRAD_INLINE Batch<uint8_t> saturate_to_bytes(Halves a, Halves b) {
  // The wide instructions pack each 128 bits by themselves, which leaves the words shuffled.
#if defined(STEPGRAD_ISA_AVX512)
  return _mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
      _mm512_packus_epi16(a, b));
#elif defined(STEPGRAD_ISA_AVX2)
  return _mm256_permutevar8x32_epi32(_mm256_packus_epi16(a, b),
                                     _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#elif defined(__x86_64__)
  return _mm_packus_epi16(a, b);
#else
  return vcombine_u8(vqmovun_s16(a), vqmovun_s16(b));
#endif
}

STEPGRAD_INLINE Batch<uint8_t> saturate_to_bytes(Ints a, Ints b, Ints c, Ints d) {
  return saturate_to_bytes(saturate_to_halves(a, b), saturate_to_halves(c, d));
}

/// To nearest, ties to even. NaN gives INT32_MIN; so may anything beyond int32.
STEPGRAD_INLINE Ints nearest_ints(Floats x) {
#if defined(STEPGRAD_ISA_AVX512)
  return _mm512_cvtps_epi32(x);
#elif defined(STEPGRAD_ISA_AVX2)
  return _mm256_cvtps_epi32(x);
#elif defined(__x86_64__)
  return _mm_cvtps_epi32(x);
#else
  return vcvtnq_s32_f32(vmaxnmq_f32(x, vdupq_n_f32(-0x1p31F)));
#endif
}

/// Every lane must hold 0 to 255.
STEPGRAD_INLINE void store_bytes(uint8_t* to, Ints values) {
#if defined(STEPGRAD_ISA_AVX512)
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(values));
#elif defined(STEPGRAD_ISA_AVX2)
  const __m128i halves =
      _mm_packs_epi32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
  _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packus_epi16(halves, halves));
#else
#ifdef __x86_64__
  const __m128i halves = _mm_packs_epi32(values, values);
  const int32_t word = _mm_cvtsi128_si32(_mm_packus_epi16(halves, halves));
#else
  const int16x4_t halves = vmovn_s32(values);
  const int32_t word =
      vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(halves, halves))), 0);
#endif
  std::memcpy(to, &word, sizeof word);
#endif
}

STEPGRAD_INLINE Ints load_bytes(const uint8_t* from, int64_t count) {
  if (count >= lanes) return load_bytes(from);
  uint8_t buffer[lanes];
  for (int i = 0; i < lanes; ++i) buffer[i] = i < count ? from[i] : 0;
  return load_bytes(buffer);
}

STEPGRAD_INLINE void store_bytes(uint8_t* to, Ints values, int64_t count) {
  if (count >= lanes) return store_bytes(to, values);
  uint8_t buffer[lanes];
  store_bytes(buffer, values);
  for (int i = 0; i < lanes; ++i) {
    if (i < count) to[i] = buffer[i];
  }
}

}  // namespace stepgrad::simd
