#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

Tensor operator+(const Tensor& a, const Tensor& b);

}  // namespace stepgrad
