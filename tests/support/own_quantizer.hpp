#pragma once

#include <stepgrad/quant.hpp>

namespace stepgrad::testing {

// docs/research.md shows the lines between the marks, and a test counts them.
// begin example
struct Ewgs : quant::Quantizer {
  explicit Ewgs(const quant::Target& target)
      : Quantizer(quant::GridSpec::symmetric(quant::CodeRange::signed_bits(target.bits))) {}
  nn::Parameter log_step = register_parameter("log_step", zeros({}), {.weight_decay = false});

  void adapt(const Tensor& x) override {  // The first batch gives the step its start.
    log_step->copy_(log(max(abs(x)) / spec().range().max));
    enable_observer(false);
  }
  quant::Grid grid() const override { return {exp(log_step), zeros({}), spec().range()}; }
  Tensor apply(const Tensor& x) override {
    const Tensor y = quant::fake_quantize(x, grid());
    const Tensor error = ((x - y) / exp(log_step)).detach();
    return quant::with_gradient(
        y, y, [error](const Tensor& grad) { return grad * (1 + 0.2 * sign(grad) * error); });
  }
};
// end example

}  // namespace stepgrad::testing
