#pragma once

#include <stepgrad/core/autograd/interceptor.hpp>

namespace stepgrad::quant {

/// Where the scale that a block of elements shares comes from.
enum class BlockScaling {
  none,    ///< It is 1.
  absmax,  ///< A float32 that puts the block's largest magnitude on the format's.
  /// An 8-bit exponent that puts it in the format's highest binade, as in the OCP's MX formats.
  power_of_two,
};

/// Up to 256 values that need not be evenly spaced, and how a tensor is scaled to them.
struct Format {
  std::string name;
  std::vector<float> values;  ///< Ascending.
  BlockScaling scaling = BlockScaling::absmax;
  int64_t block_size = 0;  ///< Elements in a row that share a scale; with 0, the whole row.
  /// Set by `minifloat`. Ties then go to the even mantissa, and not to the lower value.
  int mantissa_bits = 0;

  /// A float with a sign, subnormals and IEEE 754's bias. Codes beyond `max` are left unused.
  static Format minifloat(int exponent_bits, int mantissa_bits, std::optional<float> max = {});
  /// The same values with other scales: `fp8_e4m3().scaled(BlockScaling::power_of_two, 32)` is
  /// MXFP8.
  Format scaled(BlockScaling new_scaling, int64_t new_block_size = 0) const;
  /// Of one element. Throws if the format is not valid.
  int bits() const;
};

Format fp8_e4m3();  ///< Up to 448, as PyTorch's float8_e4m3fn, with a scale for each row.
Format fp8_e5m2();  ///< Up to 57344, as its float8_e5m2, likewise.
Format mxfp4();     ///< E2M1, with a power of two for each 32 elements.
Format nf4();       ///< Quantiles of the normal distribution (QLoRA), with a scale for each 64.

/// The nearest values of the format, in float32, with an identity gradient. Rows run along the last
/// axis, and a row's last block may be short. Values beyond the format saturate; NaN and infinity
/// are errors.
Tensor round_to_format(const Tensor& x, const Format& format);
/// The same for the inputs and attributes of a recorded "round_to_format" op.
Tensor round_to_format(const Tensor& x, const Tensor& values, const Attributes& attributes);

}  // namespace stepgrad::quant
