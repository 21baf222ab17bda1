#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

// Clamps whose gradient is 0 on the bounds. They cost no pass over the data when pooling or a
// quantizer comes next.
namespace stepgrad {

Tensor relu(const Tensor& x);
Tensor relu6(const Tensor& x);
Tensor hardtanh(const Tensor& x, double min_val = -1, double max_val = 1);

}  // namespace stepgrad
