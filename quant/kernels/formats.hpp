#pragma once

#include <cstdint>

namespace stepgrad::quant {

/// A `Format`, as its kernel takes it.
struct FormatRounding {
  const float* values;  ///< Ascending.
  int64_t count;
  /// For a small float, else 0: its least normal number, and 1.5 * 2^(23 - mantissa bits).
  float least_normal, shifter;
  /// A block's scale is its largest magnitude over this. With 0 there is no scale.
  float reach;
  bool power_of_two;  ///< That magnitude is first rounded down to one.
};

struct FormatKernels {
  /// Rounds one block. Returns false, and writes nothing, if a value is not finite.
  bool (*round_block)(const FormatRounding&, const float* x, int64_t length, float* result);
};

}  // namespace stepgrad::quant
