#pragma once

#include <stepgrad/core/support/function_ref.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Throws unless `source`, if given, may be written into `destination` behind autograd's back.
void check_writable(const char* op, const Tensor& destination, const Tensor& source = {});

/// Any op in place, by the rules of `+=`: `a` comes to hold `compute(a)`, which has its shape.
void apply_in_place(const char* op, const Tensor& a, FunctionRef<Tensor(const Tensor&)> compute);

}  // namespace stepgrad
