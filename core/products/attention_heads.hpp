#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Attention with its gradient, a head and a block of queries at a time. The weights stay in the
/// cache, and the backward pass makes them again. The inputs are float32, not empty, and have the
/// same leading axes.
Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, float scale,
              bool is_causal);

}  // namespace stepgrad
