#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/methods/stochastic.hpp>
#include <stepgrad/quant/prepare/recipes.hpp>

namespace stepgrad::quant {

Tensor StochasticFakeQuantize::apply(const Tensor& x) {
  if (!is_training() || !is_learning()) return LearnableFakeQuantize::apply(x);
  const Tensor noise = [&] {
    const Unobserved unobserved;
    const Tensor gap = per_element(scale * spec().code_stride, spec().granularity(), x.shape());
    return (rand_like(x) - 0.5) * gap;
  }();
  return LearnableFakeQuantize::apply(x + noise);
}

nn::Child<Quantizer> stochastic(const Target& target) {
  return learned_by<StochasticFakeQuantize>(target);
}

}  // namespace stepgrad::quant
