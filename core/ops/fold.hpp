#pragma once

// What the reductions are built on.

#include <stepgrad/core/kernels/reduce.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Folds `x` along `axes`, which stay with size 1, in the memory order of `x`. Integers give int64,
/// but the extremes of bools are bools.
/// Long folds are trees of fixed shape: accurate, and the same on any number of threads.
Tensor fold(Fold kind, const Tensor& x, const Shape& axes);

/// A dense tensor seen as [outer, length, inner] around one axis, in the order of its memory.
struct Lines {
  int64_t outer, length, inner;
};
Lines lines_along(const Shape& shape, const Shape& order, int axis);
inline Lines lines_along(const Tensor& dense, int axis) {
  return lines_along(dense.shape(), memory_order(dense.shape(), dense.strides()), axis);
}

}  // namespace stepgrad
