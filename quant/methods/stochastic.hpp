#pragma once

#include <stepgrad/quant/prepare/options.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>

namespace stepgrad::quant {

/// Stochastic rounding (Gupta et al. 2015), on a learned grid. In training, a value goes to the
/// level above with a probability that grows from 0 at the level below to 1 there, so the mean
/// error is 0. Evaluation rounds to the nearest. It draws from the default generator.
class StochasticFakeQuantize : public LearnableFakeQuantize {
 public:
  using LearnableFakeQuantize::LearnableFakeQuantize;
  std::string method() const override { return "stochastic"; }

 protected:
  Tensor apply(const Tensor& x) override;
};

/// The recipe `learned`, with stochastic rounding in training.
nn::Child<Quantizer> stochastic(const Target& target);

}  // namespace stepgrad::quant
