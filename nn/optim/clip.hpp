#pragma once

#include <stepgrad/nn/optim/optimizer.hpp>

// Call these between `backward` and the optimizer's `step`.
namespace stepgrad::nn {

/// Scales all gradients alike so that their joint norm is at most `max_norm`, and returns the norm
/// that they had. If it is not finite, this throws and changes nothing.
double clip_grad_norm_(const Trainables& parameters, double max_norm, double norm_type = 2);

/// Clamps each element of each gradient to [-clip_value, clip_value].
void clip_grad_value_(const Trainables& parameters, double clip_value);

}  // namespace stepgrad::nn
