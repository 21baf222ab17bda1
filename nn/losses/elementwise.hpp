#pragma once

#include <stepgrad/nn/losses/reduction.hpp>

// Losses with one term for each element. The target must have the input's shape: broadcasting
// [batch, 1] against [batch] would compare every example with every other.
namespace stepgrad::nn {

struct LossOptions {
  Reduction reduction = Reduction::mean;
};
Tensor mse_loss(const Tensor& input, const Tensor& target, LossOptions options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, LossOptions options = {});

struct BCEOptions {
  Tensor weight{};  ///< Multiplies the terms, and broadcasts to their shape.
  Reduction reduction = Reduction::mean;
};
/// `input` and `target` lie in [0, 1]. Logarithms stop at -100, so the loss is finite.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BCEOptions& options = {});

struct BCEWithLogitsOptions {
  Tensor weight{};
  Reduction reduction = Reduction::mean;
  Tensor pos_weight{};  ///< Multiplies the part that comes from positive targets.
};
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BCEWithLogitsOptions& options = {});

struct KLDivOptions {
  Reduction reduction = Reduction::mean;  ///< `batchmean` gives the divergence of the textbooks.
  bool log_target = false;
};
/// `input` holds log-probabilities.
Tensor kl_div(const Tensor& input, const Tensor& target, KLDivOptions options = {});

struct HingeOptions {
  double margin = 1;
  Reduction reduction = Reduction::mean;
};
/// max(0, margin - target * input), for targets of 1 or -1.
Tensor hinge_loss(const Tensor& input, const Tensor& target, HingeOptions options = {});
/// `input` where the target is 1, and max(0, margin - input) where it is -1.
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, HingeOptions options = {});

}  // namespace stepgrad::nn
