#include <stepgrad/core/kernels/formulas.hpp>
#include <stepgrad/core/kernels/lanes.hpp>
#include <stepgrad/core/kernels/reduce.hpp>

namespace stepgrad {
namespace {

using namespace simd;
using formulas::is_nan, formulas::select, simd::at_least, simd::at_most;

constexpr int64_t band = 8;  // Rows read side by side: few enough for the prefetcher.

STEPGRAD_INLINE float at_least(float x, float low) { return low > x ? low : x; }
STEPGRAD_INLINE float at_most(float x, float high) { return high < x ? high : x; }

template <Fold f, class V>
STEPGRAD_INLINE V term(const float* from) {
  const V x = read<V>(from);
  return f == Fold::sum_of_squares ? x * x : x;
}

template <Fold f, class V>
STEPGRAD_INLINE V combine(V a, V b) {
  if constexpr (f == Fold::max || f == Fold::min) {
    const V extreme = f == Fold::max ? at_least(a, b) : at_most(a, b);
    return select(b == b, extreme, b);  // NOLINT(misc-redundant-expression): false for NaN.
  }
  return f == Fold::prod ? a * b : a + b;
}

template <Fold f, int half = lanes / 2>
STEPGRAD_INLINE float across_lanes(Floats x) {
  if constexpr (half == 0) {
    return x.data[0];
  } else {
    return across_lanes<f, half / 2>(combine<f>(x, pick_lanes<half, 1>(x, x)));
  }
}

template <Fold f>
float fold_adjacent(const float* in, int64_t length) {
  constexpr int64_t ways = 4;  // Independent chains, to hide the latency.
  float result = term<f, float>(in);
  int64_t i = 1;
  if (length >= lanes) {
    Floats total = term<f, Floats>(in);
    for (i = lanes; i + ways * lanes <= length; i += ways * lanes) {
      const auto pair = [&](int64_t at) STEPGRAD_INLINE_LAMBDA {
        return combine<f>(term<f, Floats>(in + at), term<f, Floats>(in + at + lanes));
      };
      total = combine<f>(total, combine<f>(pair(i), pair(i + ways / 2 * lanes)));
    }
    for (; i + lanes <= length; i += lanes) total = combine<f>(total, term<f, Floats>(in + i));
    if constexpr (f == Fold::max || f == Fold::min) {  // These may see an element twice.
      return across_lanes<f>(combine<f>(total, load(in + length - lanes)));
    }
    result = across_lanes<f>(total);
  }
  for (; i < length; ++i) result = combine<f>(result, term<f, float>(in + i));
  return result;
}

template <Fold f>
void fold(float* out, const float* in, int64_t rows, int64_t stride, int64_t width) {
  if (stride == 1) {
    *out = fold_adjacent<f>(in, rows);
    return;
  }
  for (int64_t first = 0; first < rows; first += band) {
    const int64_t last = smaller(first + band, rows);
    by_vectors_then_floats(width, [=]<class V>(int64_t i) STEPGRAD_INLINE_LAMBDA {
      V result = term<f, V>(in + first * stride + i);
      for (int64_t row = first + 1; row < last; ++row) {
        result = combine<f>(result, term<f, V>(in + row * stride + i));
      }
      write(out + i, first == 0 ? result : combine<f>(read<V>(out + i), result));
    });
  }
}

template <class V>
STEPGRAD_INLINE auto matches(V x, V wanted) {
  return x == wanted || is_nan(x);
}

void find(int64_t* out, const float* wanted, const float* in, int64_t rows, int64_t stride,
          int64_t width) {
  if (stride == 1) {
    int64_t i = 0;
    while (i + lanes < rows && !xsimd::any(matches(load(in + i), Floats(*wanted)))) i += lanes;
    while (i + 1 < rows && !matches(in[i], *wanted)) ++i;
    *out = i;
    return;
  }
  float found[ReduceKernels::find_width] = {};
  for (int64_t last = rows; last > 0; last -= band) {  // Backwards, so that the first stays.
    const int64_t first = last - smaller(band, last);
    by_vectors_then_floats(width, [&]<class V>(int64_t i) STEPGRAD_INLINE_LAMBDA {
      V result = read<V>(found + i);
      V place(static_cast<float>(last));
      for (int64_t row = last - 1; row >= first; --row) {
        place = place - V(1);
        result =
            select(matches(read<V>(in + row * stride + i), read<V>(wanted + i)), place, result);
      }
      write(found + i, result);
    });
  }
  for (int64_t i = 0; i < width; ++i) out[i] = static_cast<int64_t>(found[i]);
}

}  // namespace

template <>
const ReduceKernels& kernels_for<ReduceKernels, simd::isa>() {
  static constexpr ReduceKernels family{{fold<Fold::sum>, fold<Fold::prod>, fold<Fold::max>,
                                         fold<Fold::min>, fold<Fold::sum_of_squares>},
                                        find};
  return family;
}

}  // namespace stepgrad
