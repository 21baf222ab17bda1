#pragma once

#include <stepgrad/core/tensor/tensor.hpp>
#include <string>

namespace stepgrad::quant {

using stepgrad::to_string;

/// The integers from `min` to `max` that codes may take.
struct CodeRange {
  int32_t min = 0, max = 255;
  int32_t stride = 1;  ///< With 2 the codes are the odd numbers, and the zero point is 0.

  /// [0, 15] at 4 bits.
  static CodeRange unsigned_bits(int bits);
  /// [-8, 7] at 4 bits, or [-7, 7] if `narrow`.
  static CodeRange signed_bits(int bits, bool narrow = false);
  /// {-1, 1} at 1 bit, {-3, -1, 1, 3} at 2, and so on up to 7 bits.
  static CodeRange odd_bits(int bits);

  /// How many codes there are.
  int32_t levels() const { return (max - min) / stride + 1; }
  /// Returns a copy, or throws if no grid can have this range.
  CodeRange checked() const;
  /// The fewest bits that tell the codes apart.
  int bits() const;
  /// The smallest of uint8, int8, int16 and int32 that holds them.
  DType dtype() const;
  bool operator==(const CodeRange&) const = default;
};

/// Which elements of a tensor share a scale and a zero point: all of them; those with one index
/// along `axis`; or, with `group_size`, that many in a row of those (the last group may be short).
struct Granularity {
  std::optional<int64_t> axis{};
  int64_t group_size = 0;

  /// How many scales a tensor of this shape needs.
  int64_t slices(const Shape& shape) const;
};

/// The values `(code - zero_point) * scale`. Observers and learned quantizers produce grids; fake
/// quantization, conversion and the exporters consume them.
struct Grid {
  Tensor scale, zero_point;  ///< One element for each slice.
  CodeRange range{};
  Granularity granularity{};
  bool float_zero_point = false;  ///< Added before rounding, and not itself rounded.
};

/// How a grid is laid over a range of values.
enum class Scheme {
  affine,            ///< From the least value to the largest, with a code for 0.
  symmetric,         ///< As far below 0 as above it.
  float_zero_point,  ///< Exactly from the least value to the largest, so 0 may have no code.
};

/// Everything about a grid that is chosen before any data is seen.
struct GridSpec {
  std::optional<DType> dtype{};  ///< Gives the default range, and bounds the one given.
  Scheme scheme = Scheme::affine;
  std::optional<int64_t> quant_min{}, quant_max{};  ///< [0, 255] if neither these nor a dtype.
  bool reduce_range = false;                        ///< Halves the range.
  std::optional<int64_t> axis{};                    ///< One scale for each index along it.
  int64_t group_size = 0;   ///< With `axis`: one for each run of this many within an index.
  int64_t code_stride = 1;  ///< 2 leaves the odd codes of a symmetric range such as [-3, 3].

  /// A symmetric grid with these codes.
  static GridSpec symmetric(const CodeRange& range, std::optional<int64_t> axis = {});
  /// Checks the options, and gives the range that they come to.
  CodeRange range() const;
  /// Which elements share a scale.
  Granularity granularity() const { return {axis, group_size}; }
  /// The grid of this kind with these scales and zero points.
  Grid grid(Tensor scale, Tensor zero_point) const;
};

/// The smallest and largest value of each slice, as float32.
struct ValueRange {
  Tensor min, max;
};

/// The grid that covers these values and 0.
Grid grid_for_range(const GridSpec& spec, const ValueRange& values);
/// The one that covers the values of `x`, which must be finite.
Grid grid_for_tensor(const GridSpec& spec, const Tensor& x);

/// "[-7, 7]", "per tensor" and "symmetric [-7, 7] per channel".
std::string to_string(const CodeRange& range);
std::string to_string(const Granularity& granularity);
std::string to_string(const GridSpec& spec);

}  // namespace stepgrad::quant
