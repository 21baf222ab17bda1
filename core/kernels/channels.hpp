#pragma once

#include <cstdint>

namespace stepgrad {

/// `positions` rows of one example, each with `channels` adjacent floats. Where channels do not lie
/// side by side, each has blocks of its own. Below, d is `x - center[channel]`.
struct ChannelBlock {
  const float* x;
  const float* dy;  ///< Null in the forward pass.
  const float* center;
  int64_t positions, channels;
};

struct ChannelKernels {
  /// For each channel the sums of w and of w * d, where w is `dy`, or d if there is none.
  void (*sum)(const ChannelBlock&, float* sums, float* products);
  /// out = d * slope + shift + dy * gain, with those three for each channel.
  void (*combine)(const ChannelBlock&, const float* slope, const float* shift, const float* gain,
                  float* out);
};

}  // namespace stepgrad
