#pragma once

#include <cstdint>

namespace stepgrad {

/// The transforms of Winograd's F(2x2, 3x3), across channels. A tile is given by a pointer to each
/// of its pixels, row by row; its transform is 16 rows of `channels`, one after another.
struct WinogradKernels {
  // From a 4x4 tile of the input. Bytes are taken less their zero point.
  void (*input_floats)(const float* const* pixels, int64_t channels, int32_t zero, float* out);
  void (*input_bytes)(const uint8_t* const* pixels, int64_t channels, int32_t zero, float* out);
  void (*input_pairs)(const uint8_t* const* pixels, int64_t channels, int32_t zero, int16_t* out);
  /// From a 2x2 tile of the output's gradient.
  void (*output_grad)(const float* const* pixels, int64_t channels, float* out);
  // To a 2x2 tile of the output. The integer weights were scaled by 4, which this takes out.
  void (*output_floats)(const float* in, int64_t channels, const float* bias, float* const* pixels);
  void (*output_ints)(const int32_t* in, int64_t channels, const int32_t* bias,
                      int32_t* const* pixels);
  int64_t pair_lanes;  ///< `input_pairs` takes only multiples of this many channels.
};

}  // namespace stepgrad
