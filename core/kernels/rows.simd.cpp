#include <stepgrad/core/kernels/rows.hpp>
#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad {
namespace {

using namespace simd;

constexpr float minus_infinity = -__builtin_inff();

/// The sum of `term(i, count)` over a row, whose unused lanes must be 0. Long rows are summed in
/// stretches, so that rounding errors do not grow with the length.
template <class Term>
STEPGRAD_INLINE float sum_over(int64_t length, Term term) {
  constexpr int64_t stretch = 1024;
  double total = 0;
  for (int64_t start = 0; start < length; start += stretch) {
    Floats partial(0);
    for_each_vector(smaller(stretch, length - start),
                    [&](int64_t i, int64_t count)
                        STEPGRAD_INLINE_LAMBDA { partial += term(start + i, count); });
    total += sum_lanes(partial);
  }
  return static_cast<float>(total);
}

float largest(const float* x, int64_t length) {
  Floats best(minus_infinity);
  for_each_vector(length, [&](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    best = at_least(best, load(x + i, count, minus_infinity));
  });
  float each[lanes];
  store(each, best);
  float result = minus_infinity;
  for (const float value : each) result = value > result ? value : result;
  return result;
}

float total(const float* x, int64_t length) {
  return sum_over(
      length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA { return load(x + i, count); });
}

void softmax(float* y, const float* x, int64_t rows, int64_t length, bool logarithm) {
  for (; rows > 0; --rows, x += length, y += length) {
    const Floats shift(largest(x, length));
    const float sum = sum_over(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const Floats weight = xsimd::exp(load(x + i, count, minus_infinity) - shift);
      store(y + i, weight, count);
      return weight;
    });
    const Floats scale(logarithm ? __builtin_logf(sum) : 1 / sum);
    for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      store(y + i, logarithm ? load(x + i, count) - shift - scale : load(y + i, count) * scale,
            count);
    });
  }
}

void softmax_backward(float* dx, const float* y, const float* dy, int64_t rows, int64_t length,
                      bool logarithm) {
  for (; rows > 0; --rows, dx += length, y += length, dy += length) {
    const auto product = [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      return load(dy + i, count) * load(y + i, count);
    };
    const Floats sum(logarithm ? total(dy, length) : sum_over(length, product));
    for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const Floats out = load(y + i, count);
      const Floats grad = load(dy + i, count);
      store(dx + i, logarithm ? grad - xsimd::exp(out) * sum : out * (grad - sum), count);
    });
  }
}

void normalize(float* y, float* moments, const float* x, const float* weight, const float* bias,
               int64_t rows, int64_t length, float eps, bool center) {
  const auto n = static_cast<float>(length);
  for (; rows > 0; --rows, x += length, y += length, moments += 2) {
    const float mean = center ? total(x, length) / n : 0;
    const float squares = sum_over(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const Floats deviation = load(x + i, count, mean) - mean;
      return deviation * deviation;
    });
    const float rstd = 1 / __builtin_sqrtf(squares / n + eps);
    for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const Floats unit = (load(x + i, count) - mean) * rstd;
      store(y + i, unit * load(weight + i, count) + load(bias + i, count), count);
    });
    moments[0] = mean;
    moments[1] = rstd;
  }
}

void normalize_backward(float* dx, float* dweight, float* dbias, const float* dy, const float* x,
                        const float* moments, const float* weight, int64_t rows, int64_t length,
                        bool center) {
  const auto n = static_cast<float>(length);
  for (; rows > 0; --rows, dx += length, dy += length, x += length, moments += 2) {
    const float mean = moments[0];
    const float rstd = moments[1];
    const auto unit = [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      return (load(x + i, count, mean) - mean) * rstd;
    };
    const auto dunit = [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      return load(dy + i, count) * load(weight + i, count);
    };
    const auto product = [=](int64_t i, int64_t count)
                             STEPGRAD_INLINE_LAMBDA { return dunit(i, count) * unit(i, count); };
    const float offset = center ? sum_over(length, dunit) / n : 0;
    const float slope = sum_over(length, product) / n;
    for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const Floats normalized = unit(i, count);
      const Floats grad = load(dy + i, count);
      store(dx + i, (dunit(i, count) - offset - normalized * slope) * rstd, count);
      store(dweight + i, load(dweight + i, count) + grad * normalized, count);
      store(dbias + i, load(dbias + i, count) + grad, count);
    });
  }
}

}  // namespace

template <>
const RowKernels& kernels_for<RowKernels, simd::isa>() {
  static constexpr RowKernels family{softmax, softmax_backward, normalize, normalize_backward};
  return family;
}

}  // namespace stepgrad
