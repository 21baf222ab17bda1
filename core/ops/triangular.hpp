#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

// Ops in which each position sees only those before it, or after it.
namespace stepgrad {

/// Zeroes what lies above, or below, a diagonal of the last two axes. Diagonal 1 is the one above
/// the main one.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

/// Running sums, kept in float64 or int64. Integers and bools give int64.
Tensor cumsum(const Tensor& x, int64_t dim);

}  // namespace stepgrad
