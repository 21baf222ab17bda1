#pragma once

#include <cstdint>

namespace stepgrad {

/// A stretch of a pending tensor (see fusion/pending.hpp), as kernels take it.
struct PendingSpan {
  const float* source;
  int64_t length;
  float low, high;
  /// The affine map, or null. It is repeated to fill a period that is worth a vector loop.
  const float* slope = nullptr;
  const float* shift = nullptr;
  int64_t period = 0;
  float* sums = nullptr;  ///< Two periods of zeros, for a kernel's sums over each channel.
  int64_t first = 0;      ///< Where in the tensor this span begins.
  int64_t index = 0;      ///< Which span of the tensor it is.
};

struct Extremes {
  float min, max;  ///< Both NaN if any value is.
};

struct PendingKernels {
  void (*apply)(const PendingSpan&, float* values);
  void (*add)(const PendingSpan&, const float* addend, float* values);
  /// Leaves the gradient of the affine map in `sums`.
  void (*apply_backward)(const PendingSpan&, const float* grad, float* source_grad);
  /// Leaves the sums of the squared values, and of the values, in `sums`.
  void (*moments)(const PendingSpan&);
  Extremes (*extremes)(const PendingSpan&);
};

}  // namespace stepgrad
