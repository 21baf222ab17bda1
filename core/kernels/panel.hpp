#pragma once

#include <cstdint>

namespace stepgrad {

/// Some rows of B, whose columns are adjacent, on their way into the panels of a float product.
struct PanelRows {
  const int64_t* offsets;  ///< Where each row begins.
  int64_t count, columns;
  int64_t panel_columns;  ///< The panel of column j begins at `j * count`.
};

struct PanelKernels {
  void (*from_floats)(float* panels, const float* b, const PanelRows&);
  /// Row k stands for `(byte - zero[k * step]) * scale[k * step]`.
  void (*from_bytes)(float* panels, const uint8_t* b, const PanelRows&, const int32_t* zero,
                     const float* scale, int64_t step);
};

}  // namespace stepgrad
