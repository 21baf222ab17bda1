#include <numbers>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

using In = const Tensor&;
using Derivative = Tensor (*)(In kept, In grad);

/// Which tensor the derivative is written in.
enum class Keep { input, output };

Tensor unary(const char* name, Formula formula, In x, Keep keep, Derivative derivative,
             Attributes attributes = {}) {
  Op op(name, {x}, std::move(attributes));
  Tensor y = compute(formula, {x}, formula < Formula::div ? x.dtype() : real_type(x.dtype()));
  Saved kept(keep == Keep::input ? x : y);
  return op.finish(std::move(y), [kept = std::move(kept), derivative](In grad) {
    return Gradients{derivative(*kept, grad)};
  });
}

/// A function that is constant between its jumps.
Tensor staircase(const char* name, Formula formula, In x) {
  Op op(name, {x});
  const bool unchanged = formula != Formula::sign && !is_floating_point(x.dtype());
  return op.finish(unchanged ? x.clone() : compute(formula, {x}),
                   [](In grad) { return Gradients{zeros_like(grad)}; });
}

/// A derivative that has a formula of its own.
template <Formula formula>
Tensor fused(In kept, In grad) {
  return compute(formula, {kept, grad});
}

}  // namespace

Tensor sign(In x) { return staircase("sign", Formula::sign, x); }
Tensor floor(In x) { return staircase("floor", Formula::floor, x); }
Tensor ceil(In x) { return staircase("ceil", Formula::ceil, x); }
Tensor round(In x) { return staircase("round", Formula::round, x); }
Tensor trunc(In x) { return staircase("trunc", Formula::trunc, x); }

Tensor abs(In x) {
  return unary("abs", Formula::abs, x, Keep::input, [](In x, In grad) { return sign(x) * grad; });
}
Tensor square(In x) {
  return unary("square", Formula::square, x, Keep::input,
               [](In x, In grad) { return 2 * x * grad; });
}
Tensor sqrt(In x) {
  return unary("sqrt", Formula::sqrt, x, Keep::output,
               [](In y, In grad) { return grad / (2 * y); });
}
Tensor rsqrt(In x) {
  return unary("rsqrt", Formula::rsqrt, x, Keep::output,
               [](In y, In grad) { return -0.5 * pow(y, 3) * grad; });
}
Tensor reciprocal(In x) {
  return unary("reciprocal", Formula::reciprocal, x, Keep::output,
               [](In y, In grad) { return -square(y) * grad; });
}
Tensor exp(In x) { return unary("exp", Formula::exp, x, Keep::output, fused<Formula::mul>); }
Tensor log(In x) {
  return unary("log", Formula::log, x, Keep::input, [](In x, In grad) { return grad / x; });
}
Tensor log1p(In x) {
  return unary("log1p", Formula::log1p, x, Keep::input,
               [](In x, In grad) { return grad / (x + 1); });
}
Tensor log2(In x) {
  return unary("log2", Formula::log2, x, Keep::input,
               [](In x, In grad) { return grad / (x * std::numbers::ln2); });
}
Tensor sin(In x) {
  return unary("sin", Formula::sin, x, Keep::input, [](In x, In grad) { return cos(x) * grad; });
}
Tensor cos(In x) {
  return unary("cos", Formula::cos, x, Keep::input, [](In x, In grad) { return -sin(x) * grad; });
}
Tensor erf(In x) {
  return unary("erf", Formula::erf, x, Keep::input,
               [](In x, In grad) { return 2 * std::numbers::inv_sqrtpi * exp(-square(x)) * grad; });
}
Tensor tanh(In x) {
  return unary("tanh", Formula::tanh, x, Keep::output, fused<Formula::tanh_grad>);
}
Tensor sigmoid(In x) {
  return unary("sigmoid", Formula::sigmoid, x, Keep::output, fused<Formula::sigmoid_grad>);
}
Tensor silu(In x) {
  return unary("silu", Formula::silu, x, Keep::input, fused<Formula::silu_grad>);
}

Tensor gelu(In x, std::string_view approximate) {
  const bool exact = approximate == "none";
  STEPGRAD_CHECK(exact || approximate == "tanh", ValueError,
                 "gelu: got approximate = '{}', expected 'none' or 'tanh'", approximate);
  return unary("gelu", exact ? Formula::gelu : Formula::gelu_tanh, x, Keep::input,
               exact ? fused<Formula::gelu_grad> : fused<Formula::gelu_tanh_grad>,
               {{"approximate", int64_t{exact ? 0 : 1}}});
}

Tensor leaky_relu(In x, double negative_slope) {
  Op op("leaky_relu", {x}, {{"negative_slope", negative_slope}});
  const Tensor slope = scalar_tensor(negative_slope, float64);
  return op.finish(compute(Formula::leaky_relu, {x, slope}, real_type(x.dtype())),
                   [x = Saved(x), slope](In grad) {
                     return Gradients{compute(Formula::leaky_relu_grad, {*x, grad, slope})};
                   });
}

Tensor softplus(In x, double beta, double threshold) {
  STEPGRAD_CHECK(beta != 0, ValueError, "softplus: got beta = 0, expected any other number");
  Op op("softplus", {x}, {{"beta", beta}, {"threshold", threshold}});
  const auto apply = [beta = scalar_tensor(beta, float64),
                      threshold = scalar_tensor(threshold, float64)](Formula formula, In x) {
    return compute(formula, {x, beta, threshold}, real_type(x.dtype()));
  };
  return op.finish(apply(Formula::softplus, x), [apply, x = Saved(x)](In grad) {
    return Gradients{apply(Formula::softplus_slope, *x) *= grad};
  });
}

}  // namespace stepgrad
