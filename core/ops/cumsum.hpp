#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Running sums, kept in float64 or int64. Integers and bools give int64.
Tensor cumsum(const Tensor& x, int64_t dim);

}  // namespace stepgrad
