#pragma once

#include <stepgrad/quant/prepare/options.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>

namespace stepgrad::quant {

/// A learned scale that is used as `2^round(log2(scale))`, so that rescaling is a shift. The
/// gradient passes straight through that rounding of the exponent, as in Jain et al. 2020.
class PowerOfTwoFakeQuantize : public LearnableFakeQuantize {
 public:
  using LearnableFakeQuantize::LearnableFakeQuantize;
  std::string method() const override { return "power of two"; }

 protected:
  Tensor scale_in_use() const override;
};

/// The recipe `learned`, with scales that are powers of two.
nn::Child<Quantizer> power_of_two(const Target& target);

}  // namespace stepgrad::quant
