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

constexpr IntegerKernels family{requantize<uint8_t>, requantize<int32_t>, accumulate, multiply};

}  // namespace
}  // namespace stepgrad::quant

template <>
const stepgrad::quant::IntegerKernels&
stepgrad::kernels_for<stepgrad::quant::IntegerKernels, stepgrad::simd::isa>() {
  return quant::family;
}
