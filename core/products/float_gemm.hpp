#pragma once

#include <stepgrad/core/products/offsets.hpp>

namespace stepgrad {

/// c = a b + bias for each matrix of the stacks, in float or double. The columns of `c` must be
/// next to each other. `bias`, if not null, has one value for each column of each matrix.
template <class T>
void gemm(const Matrices<const T>& a, const Matrices<const T>& b, const Matrices<T>& c,
          const T* bias = nullptr);

}  // namespace stepgrad
