#include <stepgrad/core/kernels/formulas.hpp>
#include <stepgrad/core/simd/simd.hpp>
#include <utility>

namespace stepgrad {
namespace {

using namespace simd;

// The compiler drops the loads of operands that a formula does not use.
template <Formula f>
void apply(float* out, const float* a, const float* b, const float* c, int64_t length) {
  for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    store(out + i,
          formulas::evaluate<f>(load(a + i, count), load(b + i, count), load(c + i, count)), count);
  });
}

template <Formula f>
void apply_number(float* out, const float* a, const float* b, const float* c, int64_t length) {
  const Floats second(*b), third(*c);
  for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    store(out + i, formulas::evaluate<f>(load(a + i, count), second, third), count);
  });
}

template <Formula f>
constexpr ElementwiseKernel<float> number_kernel() {
  if constexpr (f <= Formula::mul || f == Formula::div || f == Formula::clamp ||
                f == Formula::leaky_relu)
    return apply_number<f>;
  return nullptr;
}

using Doubles = Batch<double>;
using Bits = uint64_t __attribute__((vector_size(sizeof(Doubles))));
constexpr double ln2 = 0.69314718055994530942;

STEPGRAD_INLINE Bits bits_of(Doubles x) { return __builtin_bit_cast(Bits, x.data); }
STEPGRAD_INLINE Doubles from_bits(Bits bits) {
  return __builtin_bit_cast(decltype(Doubles::data), bits);
}

// These two give 11 digits, and are several times quicker than functions that give all 16.

/// For a positive, normal x = m 2^e with m near 1: e + 2 atanh((m - 1) / (m + 1)) / ln 2.
STEPGRAD_INLINE Doubles rough_log2(Doubles x) {
  const Bits one = bits_of(Doubles(1));
  const Bits biased = (bits_of(x) + one - bits_of(Doubles(formulas::sqrt_half))) >> 52;
  const Doubles m = from_bits(bits_of(x) + one - (biased << 52));
  const Doubles e = from_bits(biased | bits_of(Doubles(0x1p52))) - (0x1p52 + 1023);
  const Doubles s = (m - 1.0) / (m + 1.0);
  Doubles series(0);
  STEPGRAD_UNROLL
  for (int n = 13; n > 0; n -= 2) series = xsimd::fma(series, s * s, Doubles(2 / ln2 / n));
  return xsimd::fma(series, s, e);
}

/// Limited to a little more than the range of float32.
STEPGRAD_INLINE Doubles rough_exp2(Doubles x) {
  x = at_most(at_least(x, Doubles(-200)), Doubles(200));
  const Doubles whole = x + 0x1.8p52;  // Its low bits hold the nearest integer.
  const Doubles rest = (x - (whole - 0x1.8p52)) * ln2;
  double factor = 1.0 / 362880;
  Doubles series(factor);
  STEPGRAD_UNROLL
  for (int n = 9; n > 0; --n) series = xsimd::fma(series, rest, Doubles(n == 1 ? 1 : factor *= n));
  return from_bits(bits_of(series) + (bits_of(whole) << 52));
}

/// Other than for a positive base and finite operands, the C library decides.
void power(double* out, const double* a, const double* b, const double*, int64_t length) {
  for_each_vector<double>(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    const Doubles base = load(a + i, count, 1.0), exponent = load(b + i, count);
    Doubles values = rough_exp2(exponent * rough_log2(base));
    if (!xsimd::all(base > Doubles(0) && base * exponent * 0.0 == Doubles(0))) {
      for (int64_t j = 0; j < count; ++j) {
        if (a[i + j] > 0 && a[i + j] * b[i + j] * 0 == 0) continue;
        values.data[j] = __builtin_pow(a[i + j], b[i + j]);
      }
    }
    store(out + i, values, count);
  });
}

template <Formula f>
constexpr ElementwiseKernel<float> kernel = apply<f>;
template <>
constexpr ElementwiseKernel<float> kernel<Formula::pow> = nullptr;

template <int... f>
constexpr ElementwiseKernels all_kernels(std::integer_sequence<int, f...>) {
  return {
      {kernel<static_cast<Formula>(f)>...}, {number_kernel<static_cast<Formula>(f)>()...}, power};
}

}  // namespace

template <>
const ElementwiseKernels& kernels_for<ElementwiseKernels, simd::isa>() {
  static constexpr auto family = all_kernels(std::make_integer_sequence<int, formula_count>());
  return family;
}

}  // namespace stepgrad
