#pragma once

#include <functional>
#include <stepgrad/core/autograd/interceptor.hpp>

namespace stepgrad {

/// One gradient for each input, or undefined. A gradient may have a shape that its input
/// broadcasts to, and another float dtype: the engine sums and converts it.
using Gradients = std::vector<Tensor>;
/// From the gradient of an op's result to those of its inputs.
using Backward = std::function<Gradients(const Tensor& grad)>;

/// A tensor kept for the backward pass. Reading it throws if it was overwritten in between.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Tensor& tensor);
  const Tensor& operator*() const;
  const Tensor* operator->() const { return &**this; }

 private:
  Tensor tensor_;
  int64_t version_ = 0;
};

/// Every op, built in or a user's own, passes through here:
///
///     Tensor cube(const Tensor& x) {
///       Op op("cube", {x});
///       return op.finish(x * x * x, [x = Saved(x)](const Tensor& grad) {
///         return Gradients{grad * 3 * *x * *x};
///       });
///     }
///
/// Between the two calls, interceptors see nothing.
class Op {
 public:
  [[nodiscard]] Op(std::string name, std::vector<Tensor> inputs, Attributes attributes = {});

  /// Whether backward will want the gradient of an input, or of any.
  bool needs_grad(size_t input) const;
  bool needs_grad() const;

  /// Gives `result` this gradient, whatever ops computed it.
  template <class Function>
  Tensor finish(Tensor result, Function&& backward) {
    return finish(attach(std::move(result),
                         needs_grad() ? Backward(std::forward<Function>(backward)) : nullptr));
  }
  /// Leaves `result` the gradient of the ops that computed it, if any.
  Tensor finish(Tensor result);

 private:
  Tensor attach(Tensor result, Backward backward) const;

  OpCall call_;
  InterceptorScope hidden_{nullptr};
};

}  // namespace stepgrad
