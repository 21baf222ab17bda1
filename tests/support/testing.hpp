#pragma once

#include <stepgrad/core/support/function_ref.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

#include "support/catch.hpp"

namespace stepgrad::testing {

/// Fails, and says where, unless shapes are equal and |actual - expected| <= atol + rtol
/// |expected|. NaNs and infinities must match.
void check_close(const Tensor& actual, const Tensor& expected, double rtol = 1e-5,
                 double atol = 1e-6);
/// The same with no tolerance, and equal dtypes.
void check_equal(const Tensor& actual, const Tensor& expected);

/// Runs `body` once on each instruction set that this machine has.
void on_every_isa(FunctionRef<void()> body);

/// Runs `body` with that many threads.
void with_threads(int threads, FunctionRef<void()> body);

}  // namespace stepgrad::testing
