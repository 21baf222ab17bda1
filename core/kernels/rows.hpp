#pragma once

#include <cstdint>

namespace stepgrad {

/// Kernels on `rows` adjacent rows of `length` floats each.
struct RowKernels {
  void (*softmax)(float* y, const float* x, int64_t rows, int64_t length, bool logarithm);
  void (*softmax_backward)(float* dx, const float* y, const float* dy, int64_t rows, int64_t length,
                           bool logarithm);

  /// y = (x - mean) * rstd * weight + bias. `moments` gets each row's mean (0 unless `center`) and
  /// rstd, the reciprocal of its standard deviation.
  void (*normalize)(float* y, float* moments, const float* x, const float* weight,
                    const float* bias, int64_t rows, int64_t length, float eps, bool center);
  /// Adds these rows' part to `dweight` and `dbias`.
  void (*normalize_backward)(float* dx, float* dweight, float* dbias, const float* dy,
                             const float* x, const float* moments, const float* weight,
                             int64_t rows, int64_t length, bool center);
};

}  // namespace stepgrad
