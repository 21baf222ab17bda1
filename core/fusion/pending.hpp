#pragma once

#include <limits>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// A float32 tensor that has not been computed yet:
///
///     value = clamp(source * affine[0][c] + affine[1][c], low, high)
///
/// Batch norm and ReLU only fill this in. Max pooling and quantizers read `source` and apply it on
/// the way, and send their gradients straight to `source` and `affine`. Any other op makes the
/// values, to the same bits.
struct Pending {
  Tensor source;    ///< Dense; channels-last if there is an affine map.
  Tensor affine{};  ///< [2, channels], contiguous; or undefined.
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  int64_t source_version = 0;  ///< Set by `defer`.

  bool clamps() const { return low > Pending{}.low || high < Pending{}.high; }
  bool is_plain() const { return !affine.defined() && !clamps(); }
};

/// The tensor that `pending` describes, with its gradient, under the op's `name`.
Tensor defer(const char* name, Pending pending);

/// The pending form of a float32 tensor. For most, that is the tensor itself as a plain source.
Pending pending_of(const Tensor& x);

}  // namespace stepgrad
