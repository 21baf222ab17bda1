#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Has exactly the elements of `value`, and passes its gradient unchanged to `x`.
Tensor straight_through(const Tensor& x, const Tensor& value);

}  // namespace stepgrad
