#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Normalizes each channel (axis 1) of `x`. In training it uses the batch's statistics and moves
/// the running ones, if given, towards them; otherwise it uses the running ones.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {}, bool training = false,
                  double momentum = 0.1, double eps = 1e-5);

}  // namespace stepgrad
