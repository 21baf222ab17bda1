#include <stepgrad/core/kernels/formulas.hpp>
#include <stepgrad/core/kernels/reduce.hpp>
#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad {
namespace {

using namespace simd;

template <Formula f, class V>
STEPGRAD_INLINE V combine(V a, V b) {
  return formulas::evaluate<f>(a, b, b);
}

template <Formula f>
float fold_adjacent(const float* in, int64_t length) {
  constexpr int64_t step = int64_t{2} * lanes;
  float result = in[0];
  int64_t i = 1;
  if (length >= step) {
    Floats even = load(in);
    Floats odd = load(in + lanes);
    for (i = step; i + step <= length; i += step) {
      even = combine<f>(even, load(in + i));
      odd = combine<f>(odd, load(in + i + lanes));
    }
    float partial[lanes];
    store(partial, combine<f>(even, odd));
    for (int half = lanes / 2; half > 0; half /= 2) {
      for (int j = 0; j < half; ++j) partial[j] = combine<f>(partial[j], partial[j + half]);
    }
    result = partial[0];
  }
  for (; i < length; ++i) result = combine<f>(result, in[i]);
  return result;
}

template <Formula f>
void fold(float* out, const float* in, int64_t rows, int64_t stride, int64_t width) {
  if (stride == 1) {
    *out = fold_adjacent<f>(in, rows);
    return;
  }
  constexpr int64_t band = 8;  // Rows read side by side: few enough for the prefetcher.
  for (int64_t first = 0; first < rows; first += band) {
    const int64_t last = smaller(first + band, rows);
    for_each_vector(width, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      Floats result = load(in + first * stride + i, count);
      for (int64_t row = first + 1; row < last; ++row) {
        result = combine<f>(result, load(in + row * stride + i, count));
      }
      store(out + i, first == 0 ? result : combine<f>(load(out + i, count), result), count);
    });
  }
}

}  // namespace

template <>
const ReduceKernels& kernels_for<ReduceKernels, simd::isa>() {
  static constexpr ReduceKernels family{
      {fold<Formula::add>, fold<Formula::mul>, fold<Formula::maximum>, fold<Formula::minimum>}};
  return family;
}

}  // namespace stepgrad
