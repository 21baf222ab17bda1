#include <cmath>
#include <stepgrad/core/autograd/grad_mode.hpp>
#include <stepgrad/core/autograd/gradcheck.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

using Function = std::function<Tensor(const std::vector<Tensor>&)>;
using Matrix = std::vector<std::vector<double>>;

/// [output element][input element], from one backward pass for each output element.
Matrix analytic_jacobian(const Function& function, const std::vector<Tensor>& inputs,
                         size_t which) {
  const Tensor& x = inputs[which];
  const Tensor y = function(inputs);
  Matrix jacobian(y.numel(), std::vector<double>(x.numel()));
  for (int64_t i = 0; i < y.numel() && y.requires_grad(); ++i) {
    const Tensor seed = zeros(y.shape(), float64);
    seed.mutable_data<double>()[i] = 1;
    x.set_grad({});
    y.backward(seed, true);
    if (x.grad().defined()) jacobian[i] = x.grad().to_vector<double>();
  }
  return jacobian;
}

/// The outputs with one element of an input moved by `step`.
std::vector<double> nudged(const Function& function, std::vector<Tensor> inputs, size_t which,
                           int64_t element, double step) {
  Tensor& x = inputs[which];
  auto values = x.to_vector<double>();
  values[element] += step;
  x = empty_like(x).copy_(tensor(values).reshape(x.shape())).requires_grad_();
  return function(inputs).to_vector<double>();
}

}  // namespace

bool gradcheck(const Function& function, const std::vector<Tensor>& inputs,
               const GradcheckOptions& options) {
  const GradMode recording(true);
  std::vector<Tensor> copies = inputs;
  std::vector<size_t> checked;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !inputs[i].requires_grad()) continue;
    STEPGRAD_CHECK(inputs[i].dtype() == float64, TypeError,
                   "gradcheck: input {} is {}, too coarse for finite differences; use to(float64)",
                   i, to_string(inputs[i].dtype()));
    copies[i] = inputs[i].detach().clone().requires_grad_();
    checked.push_back(i);
  }
  STEPGRAD_CHECK(!checked.empty(), ValueError,
                 "gradcheck: no input requires a gradient; call requires_grad_() on one");

  for (const size_t which : checked) {
    const Matrix analytic = analytic_jacobian(function, copies, which);
    for (int64_t element = 0; element < copies[which].numel(); ++element) {
      const auto above = nudged(function, copies, which, element, options.eps);
      const auto below = nudged(function, copies, which, element, -options.eps);
      for (size_t output = 0; output < analytic.size(); ++output) {
        const double numeric = (above.at(output) - below.at(output)) / (2 * options.eps);
        const double found = analytic[output][element];
        if (std::abs(found - numeric) <= options.atol + options.rtol * std::abs(numeric)) continue;
        STEPGRAD_CHECK(
            !options.raise_exception, Error,
            "gradcheck: for output element {} and element {} of input {}, backward gives "
            "{} but finite differences give {}",
            output, element, which, found, numeric);
        return false;
      }
    }
  }
  return true;
}

}  // namespace stepgrad
