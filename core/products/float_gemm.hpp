#pragma once

#include <stepgrad/core/products/offsets.hpp>
#include <stepgrad/core/tensor/codes.hpp>

namespace stepgrad {

/// What the sums of a product start from.
template <class T>
struct GemmStart {
  const T* bias = nullptr;  ///< One value for each column of each matrix.
  bool add = false;         ///< What `c` holds.
};

/// c = a b for each matrix of the stacks, in float or double. The columns of `c` must be next to
/// each other.
template <class T>
void gemm(const Matrices<const T>& a, const Matrices<const T>& b, const Matrices<T>& c,
          GemmStart<T> start = {});

/// Bytes whose columns are next to each other, with one scale and zero, or one for each row.
struct CodedMatrices {
  Matrices<const uint8_t> bytes;
  const Codes& codes;
};

/// The same with a coded `b`, which is decoded on its way into the cache.
void gemm(const Matrices<const float>& a, const CodedMatrices& b, const Matrices<float>& c,
          GemmStart<float> start = {});

}  // namespace stepgrad
