#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad::nn {

/// How a loss combines its terms. `batchmean` divides their sum by the size of the first axis.
enum class Reduction { none, mean, sum, batchmean };

/// Combines the terms of a loss.
Tensor reduce_loss(const Tensor& terms, Reduction reduction);

}  // namespace stepgrad::nn
