#include <cmath>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/softmax.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/losses/classification.hpp>
#include <stepgrad/nn/losses/distillation.hpp>
#include <stepgrad/nn/losses/elementwise.hpp>

namespace stepgrad::nn {

Tensor distillation_loss(const Tensor& logits, const Tensor& teacher_logits, const Tensor& target,
                         DistillationOptions options) {
  const auto [temperature, alpha] = options;
  Op op("distillation_loss", {logits, teacher_logits, target},
        {{"temperature", temperature}, {"alpha", alpha}});
  STEPGRAD_CHECK(temperature > 0 && std::isfinite(temperature) && alpha >= 0 && alpha <= 1,
                 ValueError,
                 "distillation_loss: got temperature {} and alpha {}, expected a finite "
                 "temperature above 0 and an alpha from 0 to 1",
                 temperature, alpha);
  STEPGRAD_CHECK(logits.dim() > 0 && logits.shape() == teacher_logits.shape(), ValueError,
                 "distillation_loss: got logits of shape {} and the teacher's of shape {}, "
                 "expected one shape with a class axis",
                 to_string(logits.shape()), to_string(teacher_logits.shape()));
  const int axis = logits.dim() > 1 ? 1 : 0;
  const Tensor terms =
      kl_div(log_softmax(logits / temperature, axis),
             softmax(teacher_logits.detach() / temperature, axis), {.reduction = Reduction::none});
  // The gradient of the divergence falls as 1 / T^2.
  const Tensor soft = mean(sum(terms, axis)) * (temperature * temperature);
  if (!target.defined()) return op.finish(soft);
  const Tensor hard = (1 - alpha) * cross_entropy(logits, target);
  return op.finish(alpha * soft + hard);
}

Tensor Teacher::operator()(const Tensor& x) const {
  const Unobserved unobserved;
  return model_(x);
}

}  // namespace stepgrad::nn
