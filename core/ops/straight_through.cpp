#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/straight_through.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {

Tensor straight_through(const Tensor& x, const Tensor& value) {
  STEPGRAD_CHECK(x.shape() == value.shape(), ValueError,
                 "straight_through: got shapes {} and {}, expected the same", to_string(x.shape()),
                 to_string(value.shape()));
  Op op("straight_through", {x, value});
  return op.finish(value, [](const Tensor& grad) { return Gradients{grad}; });
}

}  // namespace stepgrad
