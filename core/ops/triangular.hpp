#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Zeroes what lies above, or below, a diagonal of the last two axes. Diagonal 1 is the one above
/// the main one.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

}  // namespace stepgrad
