#pragma once

#include <stepgrad/core/products/geometry.hpp>
#include <vector>

namespace stepgrad {

/// One product of a depthwise convolution's plan, with its weights laid out for the kernel.
class DepthwiseProduct {
 public:
  static constexpr int64_t block_pixels = 48;

  DepthwiseProduct(const ConvPlan::Product& product, const float* weight);

  /// Computes `count` pixels, at most a block, from pixel `first`. Pixel i goes to
  /// `output + offsets[i]`.
  void run_block(const float* input, int64_t first, int64_t count, const float* bias, float* output,
                 const int64_t* offsets) const;
  /// Computes the first `pixels`, into their places in the whole output.
  void run(const float* input, int64_t pixels, const float* bias, float* output) const;

 private:
  ConvPlan::Product product_;
  std::vector<int64_t> taps_;
  std::vector<float> weights_;
};

/// Writes the gradient of the product's taps, or adds it, to weights laid out as [taps, channels].
void depthwise_weight_grad(const ConvPlan::Product& product, const float* input,
                           const float* output_grad, bool add, float* weight_grad);

}  // namespace stepgrad
