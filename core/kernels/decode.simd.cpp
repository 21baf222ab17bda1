#include <stepgrad/core/kernels/decode.hpp>
#include <stepgrad/core/simd/bytes.hpp>

namespace stepgrad {
namespace {

using namespace simd;

void decode(float* values, const uint8_t* bytes, int64_t length, int32_t zero, float scale,
            const float* addend) {
  for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    const Floats value = xsimd::to_float(load_bytes(bytes + i, count) - zero) * scale;
    store(values + i, addend != nullptr ? value + load(addend + i, count) : value, count);
  });
}

void widen(int16_t* __restrict values, const uint8_t* __restrict bytes, int64_t length,
           int32_t zero) {
  constexpr int width = lanes_of<int16_t>;
  int64_t i = 0;
  for (; i + width <= length; i += width) {
    store(values + i, load_bytes_as_halves(bytes + i) - static_cast<int16_t>(zero));
  }
  for (; i < length; ++i) values[i] = static_cast<int16_t>(bytes[i] - zero);
}

void to_integers(void* values, int64_t length) {
  for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    const Floats whole = load(static_cast<const float*>(values) + i, count);
    store(static_cast<int32_t*>(values) + i, xsimd::to_int(whole), count);
  });
}

void scale_sums(float* values, const int32_t* sums, int64_t rows, int64_t channels,
                const float* scale, const float* bias) {
  for (int64_t i = 0; i < rows; ++i, sums += channels, values += channels) {
    for_each_vector(channels, [=](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
      const Floats sum = xsimd::to_float(load(sums + c, count));
      store(values + c, sum * load(scale + c, count) + load(bias + c, count), count);
    });
  }
}

}  // namespace

template <>
const DecodeKernels& kernels_for<DecodeKernels, simd::isa>() {
  static constexpr DecodeKernels family{decode, widen, to_integers, scale_sums};
  return family;
}

}  // namespace stepgrad
