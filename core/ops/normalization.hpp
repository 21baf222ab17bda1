#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

// (x - mean) / sqrt(variance + eps) * weight + bias, with the statistics of each example's own
// values. `weight` and `bias` may be undefined.
namespace stepgrad {

/// Over the last axes, whose sizes are `normalized_shape`, as are those of `weight` and `bias`.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
/// The same without taking off the mean. `eps` defaults to that of the dtype.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});

/// Over each group of channels of `x` [N, C, ...]. `weight` and `bias` are [C].
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
/// Over each channel.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                     double eps = 1e-5);

}  // namespace stepgrad
