#pragma once

#include <stepgrad/core/autograd/op.hpp>

namespace stepgrad {

/// Finishes `op` with the group norm of a float32 tensor that is not empty, in three passes over it
/// and two for the gradient. normalization.cpp has the checks, and the definition.
Tensor finish_group_norm(Op& op, const Tensor& x, int64_t groups, const Tensor& weight,
                         const Tensor& bias, double eps);

}  // namespace stepgrad
