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
constexpr ElementwiseKernel<float> kernel = apply<f>;
template <>
constexpr ElementwiseKernel<float> kernel<Formula::pow> = nullptr;

template <int... f>
constexpr ElementwiseKernels all_kernels(std::integer_sequence<int, f...>) {
  return {{kernel<static_cast<Formula>(f)>...}};
}

}  // namespace

template <>
const ElementwiseKernels& kernels_for<ElementwiseKernels, simd::isa>() {
  static constexpr auto family = all_kernels(std::make_integer_sequence<int, formula_count>());
  return family;
}

}  // namespace stepgrad
