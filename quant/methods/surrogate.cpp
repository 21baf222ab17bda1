#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/straight_through.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/quant/methods/surrogate.hpp>

namespace stepgrad::quant {
namespace {

Tensor through_slope(const Tensor& grad, const Tensor& x, Surrogate surrogate) {
  if (surrogate == Surrogate::clipped) return where(abs(x) < 1, grad, 0);
  if (surrogate == Surrogate::triangle) return grad * maximum(2 - 2 * abs(x), 0);
  return grad * (1 - square(tanh(x)));
}

}  // namespace

Tensor with_gradient(const Tensor& x, const Tensor& value,
                     std::function<Tensor(const Tensor& grad)> backward) {
  Op op("straight_through", {x, value});
  return op.finish(
      straight_through(x, value),
      [backward = std::move(backward)](const Tensor& grad) { return Gradients{backward(grad)}; });
}

Tensor with_surrogate(const Tensor& x, const Tensor& value, Surrogate surrogate) {
  if (surrogate == Surrogate::identity) return straight_through(x, value);
  return with_gradient(x, value, [x = Saved(x), surrogate](const Tensor& grad) {
    return through_slope(grad, *x, surrogate);
  });
}

}  // namespace stepgrad::quant
