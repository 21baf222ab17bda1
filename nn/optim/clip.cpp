#include <cmath>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/optim/clip.hpp>

namespace stepgrad::nn {
namespace {

/// Each parameter that has a gradient, once.
std::vector<Tensor> with_gradients(const Trainables& parameters) {
  std::vector<Tensor> found;
  std::set<uint64_t> seen;
  for (const Tensor& parameter : parameters) {
    if (parameter.grad().defined() && parameter.numel() > 0 && seen.insert(parameter.id()).second)
      found.push_back(parameter);
  }
  return found;
}

}  // namespace

double clip_grad_norm_(const Trainables& parameters, double max_norm, double norm_type) {
  STEPGRAD_CHECK(max_norm >= 0 && norm_type > 0, ValueError,
                 "clip_grad_norm_: got max_norm {} and norm_type {}, expected max_norm >= 0 and "
                 "norm_type > 0",
                 max_norm, norm_type);
  const Unobserved unobserved;
  const std::vector<Tensor> clipped = with_gradients(parameters);
  std::vector<double> norms{0};
  for (const Tensor& parameter : clipped) {
    norms.push_back(norm(parameter.grad(), norm_type).item());
    // An exploding gradient, the very thing to clip, can overflow float32 when it is squared.
    if (std::isinf(norms.back()))
      norms.back() = norm(parameter.grad().to(float64), norm_type).item();
  }
  const double total = norm(tensor(norms), norm_type).item();
  STEPGRAD_CHECK(std::isfinite(total), ValueError,
                 "clip_grad_norm_: the gradients' norm is {}; skip this batch, or lower the rate",
                 total);
  if (const double scale = max_norm / (total + 1e-6); scale < 1) {
    for (const Tensor& parameter : clipped) parameter.set_grad(parameter.grad() * scale);
  }
  return total;
}

void clip_grad_value_(const Trainables& parameters, double clip_value) {
  STEPGRAD_CHECK(clip_value >= 0, ValueError, "clip_grad_value_: got {}, expected 0 or more",
                 clip_value);
  const Unobserved unobserved;
  const Tensor low = scalar_tensor(-clip_value, float64), high = scalar_tensor(clip_value, float64);
  for (const Tensor& parameter : with_gradients(parameters)) {
    const Tensor grad = parameter.grad();
    compute_into(grad, Formula::clamp, {grad, low, high}, grad.dtype());
  }
}

}  // namespace stepgrad::nn
