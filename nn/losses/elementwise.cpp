#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/function_ref.hpp>
#include <stepgrad/nn/losses/elementwise.hpp>

namespace stepgrad::nn {
namespace {

/// The op `name`. Its `inputs` are the prediction, the target, and then any weights; the first of
/// those multiplies the terms.
Tensor loss(const char* name, const std::vector<Tensor>& inputs, Reduction reduction,
            Attributes attributes, FunctionRef<Tensor(const Tensor& x, const Tensor& y)> terms_of) {
  attributes.push_back({"reduction", static_cast<int64_t>(reduction)});
  Op op(name, inputs, std::move(attributes));
  const Tensor &x = inputs[0], &y = inputs[1];
  require_floating(name, x);
  STEPGRAD_CHECK(x.shape() == y.shape(), ValueError,
                 "{}: got an input of shape {} and a target of shape {}; reshape one to match",
                 name, to_string(x.shape()), to_string(y.shape()));
  for (const Tensor& weight : inputs) {
    STEPGRAD_CHECK(
        !weight.defined() || broadcast_shapes(name, weight.shape(), x.shape()) == x.shape(),
        ValueError, "{}: got weights of shape {}, expected one that broadcasts to {}", name,
        to_string(weight.shape()), to_string(x.shape()));
  }
  Tensor terms = terms_of(x, is_floating_point(y.dtype()) ? y : y.to(x.dtype()));
  if (inputs.size() > 2 && inputs[2].defined()) terms = terms * inputs[2];
  return op.finish(reduce_loss(terms, reduction));
}

void require_all(const Tensor& condition, const char* name, const Tensor& x, const char* expected) {
  STEPGRAD_CHECK(all(condition).item<bool>(), ValueError,
                 "{}: got values from {} to {}, expected {}", name, min(x).item(), max(x).item(),
                 expected);
}

Tensor binary_cross_entropy_terms(const Tensor& input, const Tensor& target) {
  Op op("binary_cross_entropy", {input, target});
  const Tensor x = input.detach(), y = target.detach();
  for (const Tensor& values : {x, y}) {
    require_all(logical_and(values >= 0, values <= 1), "binary_cross_entropy", values,
                "probabilities in [0, 1]; for logits use binary_cross_entropy_with_logits");
  }
  // The gradient is that of the unclamped loss, so that a saturated mistake is still corrected.
  return op.finish(compute(Formula::bce, {x, y}, result_type({x, y})),
                   [x = Saved(x), y = Saved(y), dy = op.needs_grad(1)](const Tensor& grad) {
                     return Gradients{
                         compute(Formula::bce_grad, {*x, *y, grad}, grad.dtype()),
                         dy ? grad * (clamp(log1p(-*x), -100) - clamp(log(*x), -100)) : Tensor()};
                   });
}

/// yes * softplus(-x) + (1 - y) * softplus(x).
Tensor logit_terms(const Tensor& x, const Tensor& y, const Tensor& yes) {
  Op op("binary_cross_entropy_with_logits", {x, y, yes});
  return op.finish(compute(Formula::logit_bce, {x, y, yes}, result_type({x, y, yes})),
                   [x = Saved(x), y = Saved(y), yes = Saved(yes), dy = op.needs_grad(1),
                    dyes = op.needs_grad(2)](const Tensor& grad) {
                     return Gradients{
                         compute(Formula::logit_bce_slope, {*x, *y, *yes}, grad.dtype()) *= grad,
                         dy ? -softplus(*x, 1, 40) * grad : Tensor(),
                         dyes ? softplus(-*x, 1, 40) * grad : Tensor()};
                   });
}

Tensor hinge(const char* name, const Tensor& input, const Tensor& target, HingeOptions options,
             bool embedding) {
  return loss(name, {input, target}, options.reduction, {{"margin", options.margin}},
              [&](const Tensor& x, const Tensor& y) {
                require_all(abs(y) == 1, name, y, "targets that are 1 or -1");
                if (embedding) return where(y > 0, x, clamp(options.margin - x, 0));
                return clamp(options.margin - y * x, 0);
              });
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, LossOptions options) {
  return loss("mse_loss", {input, target}, options.reduction, {},
              [](const Tensor& x, const Tensor& y) { return square(x - y); });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, LossOptions options) {
  return loss("l1_loss", {input, target}, options.reduction, {},
              [](const Tensor& x, const Tensor& y) { return abs(x - y); });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const BCEOptions& options) {
  return loss("binary_cross_entropy", {input, target, options.weight}, options.reduction, {},
              &binary_cross_entropy_terms);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BCEWithLogitsOptions& options) {
  return loss("binary_cross_entropy_with_logits",
              {logits, target, options.weight, options.pos_weight}, options.reduction, {},
              [&](const Tensor& x, const Tensor& y) {
                return logit_terms(x, y, options.pos_weight.defined() ? y * options.pos_weight : y);
              });
}

Tensor kl_div(const Tensor& input, const Tensor& target, KLDivOptions options) {
  return loss("kl_div", {input, target}, options.reduction,
              {{"log_target", int64_t{options.log_target}}}, [&](const Tensor& x, const Tensor& y) {
                if (options.log_target) {
                  const Tensor log_ratio = y - x;
                  return exp(y) * log_ratio;
                }
                const Tensor impossible = y == 0;  // Such a class adds nothing, whatever x says.
                return y * where(impossible, 0, log(where(impossible, 1, y)) - x);
              });
}

Tensor hinge_loss(const Tensor& input, const Tensor& target, HingeOptions options) {
  return hinge("hinge_loss", input, target, options, false);
}

Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, HingeOptions options) {
  return hinge("hinge_embedding_loss", input, target, options, true);
}

}  // namespace stepgrad::nn
