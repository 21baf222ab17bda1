#pragma once

#include <stepgrad/nn/module/module.hpp>

// Training a student on a teacher's class probabilities (Hinton et al. 2015).
namespace stepgrad::nn {

struct DistillationOptions {
  double temperature = 2;  ///< Divides both sets of logits, which brings out the unlikely classes.
  double alpha = 0.5;      ///< The teacher's share of the loss; the labels have the rest.
};

/// `alpha * T^2 * KL(teacher || student) + (1 - alpha) * cross_entropy(logits, target)`, for logits
/// shaped as `cross_entropy` takes them. The teacher gets no gradient. Without a target it is
/// `T^2 * KL` alone.
Tensor distillation_loss(const Tensor& logits, const Tensor& teacher_logits,
                         const Tensor& target = {}, DistillationOptions options = {});

/// A frozen copy of a model as it is now, to teach that same model or another:
///
///     const nn::Teacher teacher(model);
///     ...
///     teacher.loss(model(x), x, y).backward();
class Teacher {
 public:
  template <class Model>
  explicit Teacher(const Model& model, DistillationOptions options = {})
      : model_(clone(model)), options_(options) {
    model_->eval();
  }

  /// Its logits, in evaluation mode and without gradients.
  Tensor operator()(const Tensor& x) const;
  /// `distillation_loss` of a student's `logits` for the batch `x`.
  Tensor loss(const Tensor& logits, const Tensor& x, const Tensor& target = {}) const {
    return distillation_loss(logits, (*this)(x), target, options_);
  }

 private:
  Child<Module> model_;
  DistillationOptions options_;
};

}  // namespace stepgrad::nn
