#pragma once

#include <stepgrad/quant/methods/fitted.hpp>
#include <stepgrad/quant/prepare/options.hpp>

namespace stepgrad::quant {

/// For weights of 1 to 7 bits: odd codes, with the step that has the least squared error on a
/// normal distribution of the same mean magnitude. Every weight gets its gradient, clipped or not,
/// and the grid keeps up with weights that grow fast.
class GaussianFakeQuantize : public FittedQuantizer {
 public:
  explicit GaussianFakeQuantize(int bits, int64_t channel_axis = 0)
      : FittedQuantizer(CodeRange::odd_bits(bits),
                        {.surrogate = Surrogate::identity, .clip_weights = false}, channel_axis) {}
  std::string method() const override { return "gaussian"; }

 protected:
  Fit fit(const Tensor& magnitudes) const override;
};

/// The recipe for weights of up to 7 bits. Activations, and wider weights, get `recommended`.
nn::Child<Quantizer> gaussian(const Target& target);

}  // namespace stepgrad::quant
