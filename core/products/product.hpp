#pragma once

#include <stepgrad/core/products/geometry.hpp>

namespace stepgrad {

/// The value and gradient that Linear and every convolution share. `x` is [batch, channels, ...].
Tensor product(const char* name, const ConvGeometry& geometry, const Tensor& x,
               const Tensor& weight, const Tensor& bias);

}  // namespace stepgrad
