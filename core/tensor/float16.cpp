#include <bit>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/float16.hpp>

namespace stepgrad {
namespace {

// A half has 1 sign, 5 exponent and 10 fraction bits; a float has 1, 8 and 23.
constexpr uint32_t extra_fraction_bits = 13;
constexpr uint32_t exponent_shift = (127U - 15U) << 23U;
constexpr uint32_t half_infinity = 0x7C00, half_nan = 0x7E00, half_smallest_normal = 0x0400;
constexpr uint32_t float_infinity = 0x7F800000;

uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

int16_t to_half(float value) {
  const uint32_t magnitude = bits_of(value) & 0x7FFFFFFFU;
  const uint32_t odd = (magnitude >> extra_fraction_bits) & 1U;
  uint32_t half = (magnitude - exponent_shift + 0xFFFU + odd) >> extra_fraction_bits;
  // Floats just above 0.5 lie 2^-24 apart, as subnormal halves do, so this sum does the rounding.
  if (magnitude < bits_of(0x1p-14F))
    half = bits_of(std::bit_cast<float>(magnitude) + 0.5F) - bits_of(0.5F);
  if (magnitude >= bits_of(65520.0F)) half = magnitude > float_infinity ? half_nan : half_infinity;
  return static_cast<int16_t>(half | ((bits_of(value) >> 16U) & 0x8000U));
}

float from_half(int16_t half) {
  const uint32_t magnitude = half & 0x7FFF, sign = half & 0x8000;
  uint32_t bits = (magnitude << extra_fraction_bits) + exponent_shift;
  if (magnitude < half_smallest_normal) bits = bits_of(static_cast<float>(magnitude) * 0x1p-24F);
  if (magnitude >= half_infinity) bits |= float_infinity;
  return std::bit_cast<float>(bits | (sign << 16U));
}

float from_bfloat(int16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U); }

template <class From, auto convert>
Tensor convert_each(const char* op, const Tensor& x) {
  using To = decltype(convert(From{}));
  STEPGRAD_CHECK(x.dtype() == dtype_of<From>(), TypeError, "{}: got {}, expected {}", op,
                 to_string(x.dtype()), to_string(dtype_of<From>()));
  const Unobserved unobserved;
  const Tensor dense = densified(x);
  Tensor result = empty_like(dense, dtype_of<To>());
  const From* from = dense.data<From>();
  To* to = result.mutable_data<To>();
  for (int64_t i = 0, count = x.numel(); i < count; ++i) to[i] = convert(from[i]);
  return result;
}

}  // namespace

Tensor to_float16_bits(const Tensor& values) {
  return convert_each<float, to_half>("to_float16_bits", values);
}

Tensor from_float16_bits(const Tensor& bits) {
  return convert_each<int16_t, from_half>("from_float16_bits", bits);
}

Tensor from_bfloat16_bits(const Tensor& bits) {
  return convert_each<int16_t, from_bfloat>("from_bfloat16_bits", bits);
}

}  // namespace stepgrad
