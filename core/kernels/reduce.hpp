#pragma once

#include <cstdint>

namespace stepgrad {

enum class Fold { sum, prod, max, min, sum_of_squares };

/// Folds a matrix of at least one row into `out[width]`. Rows lie `stride` apart; a stride of 1
/// means one column.
template <class T>
using ReduceKernel = void (*)(T* out, const T* in, int64_t rows, int64_t stride, int64_t width);

struct ReduceKernels {
  static constexpr int64_t find_width = 256;
  static constexpr int64_t find_rows = 1 << 24;  ///< Rows are counted in floats.

  ReduceKernel<float> of[5];  ///< By `Fold`.
  /// For each column of such a matrix, the first row that holds NaN or the value `wanted`.
  void (*find)(int64_t* out, const float* wanted, const float* in, int64_t rows, int64_t stride,
               int64_t width);
};

}  // namespace stepgrad
