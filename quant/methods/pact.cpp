#include <stepgrad/core.hpp>
#include <stepgrad/quant/methods/pact.hpp>

namespace stepgrad::quant {

PactFakeQuantize::PactFakeQuantize(int bits)
    : LearnableFakeQuantize(MseObserver({.quant_max = CodeRange::unsigned_bits(bits).max}),
                            {.learn_zero_point = false}) {}

Tensor PactFakeQuantize::alpha() const { return (scale * spec().range().max).reshape({}); }

void PactFakeQuantize::adapt(const Tensor& x) { LearnableFakeQuantize::adapt(relu(x)); }

Tensor PactFakeQuantize::apply(const Tensor& x) {
  Tensor value = [&] {
    const NoGrad no_grad;
    return LearnableFakeQuantize::apply(x);
  }();
  if (!is_grad_enabled()) return value;
  const Tensor level = is_learning() ? alpha() : alpha().detach();
  Op op("straight_through", {x, value, level});
  return op.finish(value, [x = Saved(x), level = level.item<float>()](const Tensor& grad) {
    const Tensor clipped = where(*x >= level, grad, 0);
    return Gradients{where(*x >= 0, grad - clipped, 0), {}, sum(clipped)};
  });
}

nn::Child<Quantizer> pact(const Target& target) {
  if (!target.non_negative) return recommended(target);
  return PactFakeQuantize(target.bits);
}

}  // namespace stepgrad::quant
