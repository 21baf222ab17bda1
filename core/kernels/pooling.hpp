#pragma once

#include <cstdint>

namespace stepgrad {

/// The windows of one channels-last example; see PoolWindows::Table.
struct PoolImage {
  const int64_t* starts;
  const int64_t* taps;
  const int64_t* divisors;
  int64_t first, last;  ///< The output pixels to do.
  int64_t channels;
};

/// `choices` says which tap of its window each output came from: a byte each if `small`, else a T.
template <class T>
struct PoolKernels {
  /// Picks the first of the inputs with the largest product with `signs[c]`, or a NaN.
  void (*max)(const PoolImage&, const T* input, const T* signs, T* output, void* choices,
              bool small);
  void (*average)(const PoolImage&, const T* input, T* output);
  /// Adds to `input_grad`. Without `choices`, it is the gradient of the average.
  void (*backward)(const PoolImage&, const T* grad, const void* choices, bool small, T* input_grad);
};

}  // namespace stepgrad
