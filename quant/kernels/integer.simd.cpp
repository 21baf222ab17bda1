#include <stepgrad/core/simd/bytes.hpp>
#include <stepgrad/core/simd/widths.hpp>
#include <stepgrad/quant/kernels/integer.hpp>

namespace stepgrad::quant {
namespace {

using namespace simd;

/// The constants' arrays are padded, so whole vectors of them may always be read.
template <bool varies, class Store>
STEPGRAD_INLINE void requantize_span(RequantizeSpan span, Store store_codes) {
  const auto constant = []<class T>(const T* array, int64_t i) STEPGRAD_INLINE_LAMBDA {
    return varies ? load(array + i) : Batch<T>(*array);
  };
  for_each_vector(span.length, [&](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    const DoublePair sums = to_doubles(load(span.sums + i, count));
    const int64_t j = i + lanes / 2;
    const Ints rounded =
        round_to_ints(xsimd::fma(sums.low, constant(span.slope, i), constant(span.intercept, i)),
                      xsimd::fma(sums.high, constant(span.slope, j), constant(span.intercept, j)));
    const Ints clamped =
        xsimd::min(xsimd::max(rounded, constant(span.low, i)), constant(span.high, i));
    store_codes(i, clamped + span.zero, count);
  });
}

template <class Code>
void requantize(const RequantizeSpan& span, Code* codes) {
  const auto store_codes = [=](int64_t i, Ints values, int64_t count) STEPGRAD_INLINE_LAMBDA {
    if constexpr (sizeof(Code) == 1) {
      store_bytes(codes + i, values, count);
    } else {
      store(codes + i, values, count);
    }
  };
  if (span.varies) return requantize_span<true>(span, store_codes);
  requantize_span<false>(span, store_codes);
}

void requantize_part(const RequantizeSpan& span, int64_t first, int64_t length, uint8_t* codes) {
  requantize<uint8_t>({span.sums + first, length, span.slope + first, span.intercept + first,
                       span.low + first, span.high + first, span.zero, true},
                      codes + first);
}

void estimate_bytes(const RequantizeSpan& span, const RequantizeEstimate& given, uint8_t* codes) {
  const RequantizeEstimate estimate = given;
  const int32_t* const sums = span.sums;
  constexpr int width = lanes_of<uint8_t>;
  const int64_t whole = span.length / width * width;
  for (int64_t i = 0; i < whole; i += width) {
    Ints parts[4];
    Ints least_fraction(INT32_MAX);
    STEPGRAD_UNROLL for (int k = 0; k < 4; ++k) {
      const int64_t j = i + int64_t{k} * lanes;
      const Floats real = xsimd::fma(xsimd::to_float(load(sums + j)), load(estimate.slope + j),
                                     load(estimate.intercept + j));
      const Ints fixed =
          xsimd::to_int(real);  // If this overflows, x86 leaves a fraction of 0 and Arm saturates.
      least_fraction =
          xsimd::min(least_fraction, fixed & ((1 << RequantizeEstimate::fraction_bits) - 1));
      parts[k] = fixed >> RequantizeEstimate::fraction_bits;
    }
    const auto bytes = saturate_to_bytes(parts[0], parts[1], parts[2], parts[3]);
    store(codes + i,
          xsimd::min(xsimd::max(bytes, load(estimate.low + i)), load(estimate.high + i)));
    if (__builtin_expect(xsimd::any(least_fraction < 2 * estimate.doubt + 1), 0))
      requantize_part(span, i, width, codes);
  }
  if (whole < span.length) requantize_part(span, whole, span.length - whole, codes);
}

void raise_to_even(uint8_t* codes, int64_t length) {
  constexpr int width = lanes_of<uint8_t>;
  int64_t i = 0;
  for (; i + width <= length; i += width) {
    const auto bytes = load(codes + i);
    store(codes + i, bytes + (bytes & uint8_t{1}));
  }
  for (; i < length; ++i) codes[i] += codes[i] % 2;
}

void accumulate(int32_t* sums, const uint8_t* bytes, int64_t length, int32_t zero, int32_t factor,
                bool add) {
  for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    const Ints term = (load_bytes(bytes + i, count) - zero) * factor;
    store(sums + i, add ? load(sums + i, count) + term : term, count);
  });
}

void multiply(int32_t* sums, const uint8_t* bytes, int64_t length, int32_t zero) {
  for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    store(sums + i, load(sums + i, count) * (load_bytes(bytes + i, count) - zero), count);
  });
}

constexpr IntegerKernels integer_kernels{estimate_bytes, requantize<uint8_t>, requantize<int32_t>,
                                         raise_to_even,  accumulate,          multiply};

}  // namespace
}  // namespace stepgrad::quant

template <>
const stepgrad::quant::IntegerKernels&
stepgrad::kernels_for<stepgrad::quant::IntegerKernels, stepgrad::simd::isa>() {
  return quant::integer_kernels;
}
