#pragma once

#include <stepgrad/core/products/geometry.hpp>

namespace stepgrad {

struct ProductGrads {
  Tensor x, weight;
};

/// The gradients of a Linear or convolution, in floats; `grad` is channels-last. Each operand is
/// needed only for the other's gradient, which is left out if that operand is undefined.
ProductGrads product_grads(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                           const Tensor& grad);

}  // namespace stepgrad
