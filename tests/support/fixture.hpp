#pragma once

#include <stepgrad/core/io/tensor_map.hpp>

#include "support/testing.hpp"

namespace stepgrad::testing {

using Inputs = std::vector<Tensor>;

struct Tolerance {
  double rtol = 1e-5, atol = 1e-5;
};

/// What tests/fixtures/make_<area>.py saved from PyTorch:
///
///     Fixture("unary").check("exp", [](const Inputs& x) { return exp(x[0]); });
class Fixture {
 public:
  explicit Fixture(const std::string& area);

  /// A fresh copy of a stored tensor.
  Tensor operator[](const std::string& name) const;
  const TensorMap& tensors() const { return tensors_; }

  /// Checks the value, dtype and gradients of `function` against a case, on every instruction set
  /// and with the inputs in each `Arrangement`. Results that are not floats must be equal.
  void check(const std::string& name, FunctionRef<Tensor(const Inputs&)> function,
             Tolerance tolerance = {}) const;

 private:
  const TensorMap& tensors_;
};

/// `permuted` is channels-last, or transposed for a matrix. `gapped` uses every second element.
enum class Arrangement { contiguous, permuted, gapped };

/// A copy of `x` with the same values, laid out that way.
Tensor arranged(const Tensor& x, Arrangement arrangement);

}  // namespace stepgrad::testing
