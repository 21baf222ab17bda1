#pragma once

#include <cstdint>

namespace stepgrad {

enum class Fold { sum, prod, max, min };

/// Folds a matrix of at least one row into `out[width]`. Rows lie `stride` apart; a stride of 1
/// means one column.
template <class T>
using ReduceKernel = void (*)(T* out, const T* in, int64_t rows, int64_t stride, int64_t width);

struct ReduceKernels {
  ReduceKernel<float> of[4];  ///< By `Fold`.
};

}  // namespace stepgrad
