#pragma once

#include <functional>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

struct GradcheckOptions {
  double eps = 1e-6;  ///< The step of the finite differences.
  double atol = 1e-5;
  double rtol = 1e-3;
  bool raise_exception = true;  ///< On a mismatch, throw an Error that says where, or return false.
};

/// Compares the whole Jacobian that `backward` gives with central differences, for each input that
/// requires a gradient. Those must be float64. `function` gets copies, so the inputs do not change.
bool gradcheck(const std::function<Tensor(const std::vector<Tensor>&)>& function,
               const std::vector<Tensor>& inputs, const GradcheckOptions& options = {});

}  // namespace stepgrad
