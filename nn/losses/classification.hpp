#pragma once

#include <stepgrad/nn/losses/reduction.hpp>

// Losses over classes. The scores are [classes], [batch, classes] or [batch, classes, ...], and the
// target holds labels of any integer dtype, in the same shape without the class axis.
namespace stepgrad::nn {

struct ClassLossOptions {
  Tensor weight{};              ///< One for each class. The mean divides by the labels' weights.
  int64_t ignore_index = -100;  ///< A label that counts for nothing.
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;  ///< The share of each label that is spread over all classes.
};

/// `target` may also hold class probabilities, in the shape of `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const ClassLossOptions& options = {});

/// The same for scores that are already log-probabilities.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const ClassLossOptions& options = {});

struct MultiMarginLossOptions {
  int64_t p = 1;  ///< 1, or 2 for the squared hinge.
  double margin = 1;
  Tensor weight{};
  Reduction reduction = Reduction::mean;
};

/// The multi-class hinge: by how much each wrong class comes within `margin` of the right one.
Tensor multi_margin_loss(const Tensor& scores, const Tensor& target,
                         const MultiMarginLossOptions& options = {});

}  // namespace stepgrad::nn
