#pragma once

#include <stepgrad/quant/prepare/options.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>

namespace stepgrad::quant {

/// PACT (Choi et al. 2018): equal steps from 0 to a learned clipping level alpha, whose gradient
/// comes from the clipped values alone. It starts where the first batch has the least squared
/// error.
class PactFakeQuantize : public LearnableFakeQuantize {
 public:
  explicit PactFakeQuantize(int bits);

  /// The clipping level, with its gradient, for a penalty such as `lambda * square(alpha())`.
  Tensor alpha() const;
  std::string method() const override { return "pact"; }

 protected:
  void adapt(const Tensor& x) override;
  Tensor apply(const Tensor& x) override;
};

/// The recipe for what comes from a ReLU or the like; other tensors get `recommended`.
nn::Child<Quantizer> pact(const Target& target);

}  // namespace stepgrad::quant
