#include <stepgrad/core/kernels/decode.hpp>
#include <stepgrad/core/simd/bytes.hpp>

namespace stepgrad {
namespace {

using namespace simd;

void decode(float* values, const uint8_t* bytes, int64_t length, int32_t zero, float scale) {
  for_each_vector(length, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
    store(values + i, xsimd::to_float(load_bytes(bytes + i, count) - zero) * scale, count);
  });
}

}  // namespace

template <>
const DecodeKernels& kernels_for<DecodeKernels, simd::isa>() {
  static constexpr DecodeKernels family{decode};
  return family;
}

}  // namespace stepgrad
