#pragma once

#include <cstdint>

namespace stepgrad {

/// to[column * to_stride + row] = from[row * from_stride + column]
using TransposeKernel = void (*)(void* to, int64_t to_stride, const void* from, int64_t from_stride,
                                 int64_t rows, int64_t columns);

struct TransposeKernels {
  TransposeKernel bytes, words;  ///< For elements of 1 and of 4 bytes.
};

}  // namespace stepgrad
