#pragma once

// What the elementwise ops are built on. Autograd and interceptors see none of it.

#include <stepgrad/core/kernels/elementwise.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

using Operands = std::initializer_list<Tensor>;

/// PyTorch's type promotion. A tensor with no axes counts only if it is of a higher kind (bool,
/// integer, float) than all the others.
DType result_type(Operands operands);

/// The dtype of a function with real values: float32 for integers.
inline DType real_type(DType dtype) { return is_floating_point(dtype) ? dtype : float32; }

/// Throws unless `x` holds floats.
void require_floating(const char* op, const Tensor& x);

/// An uninitialized tensor of the operands' broadcast shape, in the memory order of the largest.
Tensor empty_for(std::string_view op, Operands operands, DType dtype);

/// Broadcasts one to three operands, converts them to `dtype`, and writes the formula's values to
/// `out`, of any dtype. Integers are computed in int64.
void compute_into(const Tensor& out, Formula formula, Operands operands, DType dtype);

/// The same into a new tensor of `dtype`, by default that of the first operand.
Tensor compute(Formula formula, Operands operands, std::optional<DType> dtype = {},
               std::string_view op = "elementwise");

}  // namespace stepgrad
