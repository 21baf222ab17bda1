#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

// Integers and bools give int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor prod(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// Undoes broadcasting: sums `x` down to `shape`, which must broadcast to the shape of `x`.
Tensor sum_to(const Tensor& x, const Shape& shape);

// NaN wins. Equal extremes share the gradient. An empty axis is an error.
Tensor amax(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
inline Tensor max(const Tensor& x) { return amax(x); }
inline Tensor min(const Tensor& x) { return amin(x); }

Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false);

// These take floats only. The mean of nothing is NaN.
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// The vector p-norm. `p` may be 0 or infinite.
Tensor norm(const Tensor& x, double p = 2, const Dims& dims = {}, bool keepdim = false);

struct VarianceOptions {
  double correction = 1;  ///< Taken from the count before dividing.
  bool keepdim = false;
};
/// The variance. By default it divides by n - 1.
Tensor var(const Tensor& x, const Dims& dims = {}, const VarianceOptions& options = {});
/// PyTorch's `std`, a name that C++ has taken.
Tensor stddev(const Tensor& x, const Dims& dims = {}, const VarianceOptions& options = {});

}  // namespace stepgrad
