#include <stepgrad/core/kernels/transpose.hpp>
#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad {
namespace {

using namespace simd;

// 16 bytes on every instruction set: wider shuffles work on 16-byte halves anyway.
#ifdef __x86_64__
using Narrow = xsimd::sse2;
#else
using Narrow = xsimd::neon64;
#endif

/// Interleaving the upper half of the rows with the lower half, log2(n) times, transposes them.
template <class T, int n>
STEPGRAD_INLINE void transpose_tile(T* to, int64_t to_stride, const T* from, int64_t from_stride) {
  using Row = xsimd::batch<T, Narrow>;
  Row rows[n];
  Row mixed[n];
#pragma GCC unroll 16
  for (int i = 0; i < n; ++i) rows[i] = Row::load_unaligned(from + i * from_stride);
#pragma GCC unroll 4
  for (int round = 1; round < n; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < n / 2; ++i) {
      mixed[2 * i] = xsimd::zip_lo(rows[i], rows[i + n / 2]);
      mixed[2 * i + 1] = xsimd::zip_hi(rows[i], rows[i + n / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < n; ++i) rows[i].store_unaligned(to + i * to_stride);
}

template <class T>
STEPGRAD_INLINE void copy_line(T* to, int64_t to_step, const T* from, int64_t from_step,
                               int64_t length) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < length; ++i)
    __builtin_memcpy(to + i * to_step, from + i * from_step, sizeof(T));
}

template <class T>
void transpose(void* destination, int64_t to_stride, const void* source, int64_t from_stride,
               int64_t rows, int64_t columns) {
  constexpr int n = 16 / sizeof(T);
  auto* to = static_cast<T*>(destination);
  const auto* from = static_cast<const T*>(source);
  if (rows < n) {  // As for an image's 3 channels. The long side makes the inner loop.
    for (int64_t i = 0; i < rows; ++i)
      copy_line(to + i, to_stride, from + i * from_stride, 1, columns);
    return;
  }
  if (columns < n) {
    for (int64_t j = 0; j < columns; ++j)
      copy_line(to + j * to_stride, 1, from + j, from_stride, rows);
    return;
  }
  // A band of rows fills whole cache lines of the destination. The last tiles overlap earlier ones.
  constexpr int64_t band = int64_t{4} * n;
  for (int64_t first = 0; first < rows; first += band) {
    for (int64_t j = 0; j < columns; j += n) {
      const int64_t column = smaller(j, columns - n);
      for (int64_t i = first; i < smaller(first + band, rows); i += n) {
        const int64_t row = smaller(i, rows - n);
        transpose_tile<T, n>(to + column * to_stride + row, to_stride,
                             from + row * from_stride + column, from_stride);
      }
    }
  }
}

}  // namespace

template <>
const TransposeKernels& kernels_for<TransposeKernels, simd::isa>() {
  static constexpr TransposeKernels family{transpose<uint8_t>, transpose<uint32_t>};
  return family;
}

}  // namespace stepgrad
