#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

Tensor softmax(const Tensor& x, int64_t dim);
Tensor log_softmax(const Tensor& x, int64_t dim);

}  // namespace stepgrad
