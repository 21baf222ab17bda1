#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/nn/layers/dropout.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {

Tensor dropout(const Tensor& x, double p, bool training) {
  Op op("dropout", {x}, {{"p", probability("dropout", "p", p)}, {"training", int64_t{training}}});
  if (!training || p == 0) return op.finish(x);
  require_floating("dropout", x);
  const auto apply = [kept = rand_like(x) >= p, scale = p < 1 ? 1 / (1 - p) : 0](const Tensor& v) {
    return v * kept * scale;
  };
  return op.finish(apply(x.detach()),
                   [apply](const Tensor& grad) { return Gradients{apply(grad)}; });
}

Dropout::Dropout(double p) : p(probability("Dropout", "p", p)) {}

std::string Dropout::extra_repr() const { return "p=" + python_float(p); }

}  // namespace stepgrad::nn
