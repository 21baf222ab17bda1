#pragma once

// What the reductions are built on.

#include <stepgrad/core/kernels/reduce.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Folds `x` along `axes`, which stay with size 1, in the memory order of `x`. Integers give int64.
/// Long folds are trees of fixed shape: accurate, and the same on any number of threads.
Tensor fold(Fold kind, const Tensor& x, const Shape& axes);

/// A dense tensor seen as [outer, length, inner] around one axis, in the order of its memory.
struct Lines {
  int64_t outer, length, inner;
};
Lines lines_along(const Tensor& dense, int axis);

}  // namespace stepgrad
