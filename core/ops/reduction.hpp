#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Undoes broadcasting: sums `x` down to `shape`, which must broadcast to the shape of `x`.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace stepgrad
