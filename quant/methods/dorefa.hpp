#pragma once

#include <stepgrad/quant/prepare/options.hpp>

// DoReFa-Net (Zhou et al. 2016), without its quantized gradients.
namespace stepgrad::quant {

/// For weights: `tanh(w) / max|tanh(w)|`, rounded to 2^bits equal steps from -1 to 1, which skip 0.
/// So they fill [-1, 1] however small they were, and the layer wants a normalization after it.
class DorefaFakeQuantize : public Quantizer {
 public:
  /// Up to 7 bits.
  explicit DorefaFakeQuantize(int bits);

  Grid grid() const override;
  std::string method() const override { return "dorefa"; }

 protected:
  Tensor apply(const Tensor& x) override;
};

/// Weights as above, or at 1 bit their sign times their mean magnitude. What comes from a ReLU or
/// the like is clipped to [0, 1] and rounded. Other activations, and weights of 8 bits or more, get
/// `recommended`.
nn::Child<Quantizer> dorefa(const Target& target);

}  // namespace stepgrad::quant
