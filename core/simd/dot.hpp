#pragma once

// Multiply and add, lane by lane. For integers a lane is a 32-bit word of several values, and the
// product is their dot product, which xsimd does not have.

#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad::simd {

/// What most kinds share: a panel holds whole words, and a lane holds one sum.
struct PlainDot {
  static constexpr bool exists = true;
  /// The vector of words that begins at word `index` of a panel.
  template <class Word>
  static STEPGRAD_INLINE Batch<Word> load_words(const void* panel, int64_t index) {
    return load(static_cast<const Word*>(panel) + index);
  }
  template <class Sums>
  static STEPGRAD_INLINE Sums total(Sums sums) {
    return sums;
  }
};

struct FloatDot : PlainDot {
  template <class T>
  static STEPGRAD_INLINE Batch<T> add_product(Batch<T> sums, Batch<T> a, Batch<T> b) {
    return xsimd::fma(a, b, sums);
  }
};

// The integer sums are written as instructions that work in place. Given intrinsics, GCC 12 puts
// each sum in a new register and moves it back, which costs a fifth of the speed.

/// Two int16 in each word.
struct PairDot : PlainDot {
  static STEPGRAD_INLINE Ints add_product(Ints sums, Ints a, Ints b) {
#if defined(STEPGRAD_ISA_AVX512)
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.data) : "v"(a.data), "v"(b.data));
    return sums;
#elif defined(STEPGRAD_ISA_AVX2)
    asm("vpaddd %1, %0, %0" : "+x"(sums.data) : "x"(_mm256_madd_epi16(a, b)));
    return sums;
#elif defined(__x86_64__)
    return sums + Ints(_mm_madd_epi16(a, b));
#else
    const int16x8_t x = vreinterpretq_s16_s32(a);
    const int16x8_t y = vreinterpretq_s16_s32(b);
    return sums +
           Ints(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#endif
  }
};

/// The same from a panel of int8 pairs, for so few rows that reading the panel is most of the work.
struct SmallPairDot : PairDot {
  template <class Word>
  static STEPGRAD_INLINE Ints load_words(const void* panel, int64_t index) {
    const int8_t* from = static_cast<const int8_t*>(panel) + 2 * index;
#if defined(STEPGRAD_ISA_AVX512)
    return _mm512_cvtepi8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(STEPGRAD_ISA_AVX2)
    return _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(__x86_64__)
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
    return _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
#else
    return vreinterpretq_s32_s16(vmovl_s8(vld1_s8(from)));
#endif
  }
};

/// Four bytes in each word: unsigned in `a`, signed in `b`.
#if defined(STEPGRAD_ISA_AVX512)
struct QuadDot : PlainDot {
  static constexpr int64_t sum_limit = INT64_MAX;
  static STEPGRAD_INLINE Ints add_product(Ints sums, Ints a, Ints b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.data) : "v"(a.data), "v"(b.data));
    return sums;
  }
};
#elif defined(STEPGRAD_ISA_AVX2)
// AVX2 sums two products into 16 bits, which 255 * 127 * 2 overflows. Narrow codes leave room for
// many such sums, so each word keeps two 16-bit sums until the block ends.
struct QuadDot : PlainDot {
  static constexpr int64_t sum_limit = INT16_MAX;
  static STEPGRAD_INLINE Ints add_product(Ints sums, Ints a, Ints b) {
    asm("vpaddw %1, %0, %0" : "+x"(sums.data) : "x"(_mm256_maddubs_epi16(a, b)));
    return sums;
  }
  static STEPGRAD_INLINE Ints total(Ints sums) {
    return _mm256_madd_epi16(sums, _mm256_set1_epi16(1));
  }
};
#else
struct QuadDot {
  static constexpr bool exists = false;
  static constexpr int64_t sum_limit = 0;
};
#endif

}  // namespace stepgrad::simd
