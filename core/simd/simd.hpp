#pragma once

// The vocabulary of `.simd.cpp` files, and the one place that knows xsimd's versions.
//
// The linker keeps one copy of each inline function, and might keep the AVX-512 one. So the build
// renames the namespaces `xsimd` and `simd` for each instruction set, kernels live in an unnamed
// namespace, and they call nothing else inline. A test reads the objects' symbols to make sure.

#include <cstdint>
#include <cstring>
#include <stepgrad/core/simd/isa.hpp>
#include <xsimd/xsimd.hpp>

#define STEPGRAD_INLINE inline __attribute__((always_inline))
#define STEPGRAD_UNROLL _Pragma("GCC unroll 16")
#define STEPGRAD_INLINE_LAMBDA __attribute__((always_inline))

namespace stepgrad::simd {

#if defined(STEPGRAD_ISA_AVX512)
inline constexpr Isa isa = Isa::avx512;
using Arch = xsimd::avx512bw;
#elif defined(STEPGRAD_ISA_AVX2)
inline constexpr Isa isa = Isa::avx2;
using Arch = xsimd::fma3<xsimd::avx2>;
#elif defined(__x86_64__)
inline constexpr Isa isa = Isa::baseline;
using Arch = xsimd::sse2;
#else
inline constexpr Isa isa = Isa::baseline;
using Arch = xsimd::neon64;
#endif

#if defined(STEPGRAD_ISA_AVX512) || !defined(__x86_64__)
inline constexpr int registers = 32;
#else
inline constexpr int registers = 16;
#endif

template <class T>
using Batch = xsimd::batch<T, Arch>;
using Floats = Batch<float>;
using Ints = Batch<int32_t>;

template <class T>
inline constexpr int lanes_of = static_cast<int>(Batch<T>::size);
inline constexpr int lanes = lanes_of<float>;

template <class T>
STEPGRAD_INLINE T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
STEPGRAD_INLINE Batch<T> load(const T* from) {
  return Batch<T>::load_unaligned(from);
}

template <class T>
STEPGRAD_INLINE void store(T* to, Batch<T> values) {
  values.store_unaligned(to);
}

// Moves of part of a vector, for lanes of 32 bits or more, counted in words of that size.
#if defined(STEPGRAD_ISA_AVX512)
inline constexpr bool has_masks = true;
STEPGRAD_INLINE Ints load_words(const void* from, int64_t words, Ints rest) {
  return _mm512_mask_loadu_epi32(rest, static_cast<__mmask16>((1 << (words < 0 ? 0 : words)) - 1),
                                 from);
}
STEPGRAD_INLINE void store_words(void* to, Ints values, int64_t words) {
  _mm512_mask_storeu_epi32(to, static_cast<__mmask16>((1 << (words < 0 ? 0 : words)) - 1), values);
}
#elif defined(STEPGRAD_ISA_AVX2)
inline constexpr bool has_masks = true;
STEPGRAD_INLINE __m256i first_words(int64_t words) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(words)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
STEPGRAD_INLINE Ints load_words(const void* from, int64_t words, Ints rest) {
  const __m256i mask = first_words(words);
  return _mm256_or_si256(_mm256_maskload_epi32(static_cast<const int*>(from), mask),
                         _mm256_andnot_si256(mask, rest));
}
STEPGRAD_INLINE void store_words(void* to, Ints values, int64_t words) {
  _mm256_maskstore_epi32(static_cast<int*>(to), first_words(words), values);
}
#else
inline constexpr bool has_masks = false;
Ints load_words(const void* from, int64_t words, Ints rest);
void store_words(void* to, Ints values, int64_t words);
#endif

template <class To, class From>
STEPGRAD_INLINE Batch<To> same_bits(Batch<From> x) {
  return __builtin_bit_cast(typename Batch<To>::register_type, x.data);
}

/// The first `count` lanes from memory, and `rest` in the others.
template <class T>
STEPGRAD_INLINE Batch<T> load(const T* from, int64_t count, T rest = 0) {
  if (count >= lanes_of<T>) return load(from);
  if constexpr (has_masks && lanes_of<T> <= lanes) {
    return same_bits<T>(
        load_words(from, count * (lanes / lanes_of<T>), same_bits<int32_t>(Batch<T>(rest))));
  } else {
    T buffer[lanes_of<T>];
    for (int i = 0; i < lanes_of<T>; ++i) buffer[i] = i < count ? from[i] : rest;
    return load(buffer);
  }
}

template <class T>
STEPGRAD_INLINE void store(T* to, Batch<T> values, int64_t count) {
  if (count >= lanes_of<T>) return store(to, values);
  if constexpr (has_masks && lanes_of<T> <= lanes) {
    store_words(to, same_bits<int32_t>(values), count * (lanes / lanes_of<T>));
  } else {
    T buffer[lanes_of<T>];
    store(buffer, values);
    for (int i = 0; i < lanes_of<T>; ++i) {
      if (i < count) to[i] = buffer[i];
    }
  }
}

/// Calls `body(i, count)` on whole vectors, where `count` is a constant, and then on the rest. The
/// rest takes the same instructions, so a value does not depend on where a range was split.
template <class T = float, class Body>
STEPGRAD_INLINE void for_each_vector(int64_t length, Body body) {
  int64_t i = 0;
  for (; i + lanes_of<T> <= length; i += lanes_of<T>) body(i, int64_t{lanes_of<T>});
  if (i < length) body(i, length - i);
}

// max and min that pass on a NaN in `x`. With xsimd's, that depends on its version.
template <class T>
STEPGRAD_INLINE Batch<T> at_least(Batch<T> x, Batch<T> low) {
  return low.data > x.data ? low.data : x.data;
}
template <class T>
STEPGRAD_INLINE Batch<T> at_most(Batch<T> x, Batch<T> high) {
  return high.data < x.data ? high.data : x.data;
}

template <class T>
STEPGRAD_INLINE T sum_lanes(Batch<T> x) {
#if XSIMD_VERSION_MAJOR < 9
  return xsimd::hadd(x);
#else
  return xsimd::reduce_add(x);
#endif
}

}  // namespace stepgrad::simd

#ifdef __aarch64__
#include <stepgrad/core/simd/neon.hpp>
#endif
