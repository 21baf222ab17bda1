#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/nn/losses/reduction.hpp>

namespace stepgrad::nn {

Tensor reduce_loss(const Tensor& terms, Reduction reduction) {
  switch (reduction) {
    case Reduction::none: return terms;
    case Reduction::mean: return mean(terms);
    case Reduction::sum: return sum(terms);
    default: return sum(terms) / (terms.dim() == 0 ? 1 : terms.size(0));
  }
}

}  // namespace stepgrad::nn
