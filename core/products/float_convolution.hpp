#pragma once

#include <stepgrad/core/products/geometry.hpp>

// The float products under Linear and every convolution, unseen by autograd.
namespace stepgrad {

/// The result is channels-last. `bias` may be undefined.
Tensor float_convolution(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                         const Tensor& bias = {});

Tensor convolution_weight_grad(const ConvGeometry& geometry, const Tensor& x, const Tensor& grad);

}  // namespace stepgrad
