#pragma once

#include <cstdint>

namespace stepgrad {

/// Some pixels of a depthwise convolution. Channels lie next to each other in all three operands.
struct DepthwiseBlock {
  const float* input;
  const int64_t* pixels;  ///< Pixel i at tap k begins at input + pixels[i] + taps[k].
  const int64_t* taps;
  const int64_t* outputs;  ///< Where pixel i begins in the output, or in its gradient.
  int64_t pixel_count, tap_count, channels;
};

struct DepthwiseKernels {
  /// `weights` is [taps, channels]; `bias` may be null.
  void (*convolve)(const DepthwiseBlock&, const float* weights, const float* bias, float* output);
  /// Adds these pixels' share to `weight_grad`.
  void (*add_weight_grad)(const DepthwiseBlock&, const float* output_grad, float* weight_grad);
};

}  // namespace stepgrad
