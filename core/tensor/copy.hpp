#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

// Moving elements, unseen by autograd and interceptors.
namespace stepgrad {

/// Broadcasts and converts `source` into `destination`. The two must not overlap.
void copy_elements(const Tensor& destination, const Tensor& source);
void fill_elements(const Tensor& destination, Scalar value);

/// `x`, or a copy of it, dense with its axes in `order`. A coded tensor stays coded.
Tensor in_order(const Tensor& x, const Shape& order);
Tensor in_format(const Tensor& x, MemoryFormat format);
/// `x`, or a copy of it, dense in the memory order of `model`, which has the same shape.
Tensor in_order_of(const Tensor& x, const Tensor& model);
/// `x`, or a copy without gaps and repeats.
inline Tensor densified(const Tensor& x) { return in_order_of(x, x); }

/// How many copies this thread has made only to reorder memory.
int64_t layout_copy_count();

}  // namespace stepgrad
