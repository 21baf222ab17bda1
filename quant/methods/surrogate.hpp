#pragma once

#include <functional>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad::quant {

/// What the backward pass takes for the slope of a step function at x.
enum class Surrogate {
  identity,  ///< 1.
  clipped,   ///< 1 if |x| < 1, else 0 (Courbariaux et al. 2016).
  triangle,  ///< 2 - 2|x| if |x| < 1, else 0 (Bi-Real Net, Liu et al. 2018).
  tanh,      ///< 1 - tanh(x)^2.
};

/// Has the elements and the codes of `value`, and gives `x` the gradient `backward(grad)`. `x` may
/// be `value` itself. Unlike an `Op` of your own around `fake_quantize`, it still converts.
Tensor with_gradient(const Tensor& x, const Tensor& value,
                     std::function<Tensor(const Tensor& grad)> backward);

/// Has the elements and the codes of `value`, and passes its gradient to `x` times that slope.
Tensor with_surrogate(const Tensor& x, const Tensor& value, Surrogate surrogate);

}  // namespace stepgrad::quant
