#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// An argument that may be a tensor or a plain number, as in `x * 2` and `1 - x`.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  /// Something that reads as a tensor, such as a module's parameter.
  template <std::convertible_to<const Tensor&> T>
  Operand(const T& tensor) : tensor_(static_cast<const Tensor&>(tensor)) {}
  Operand(Scalar number) : number_(number) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : number_(number) {}

  /// As a tensor. A number gets no axes, and a dtype that widens `other` only to a higher kind.
  Tensor beside(const Operand& other) const;
  const std::optional<Scalar>& number() const { return number_; }

 private:
  Tensor tensor_;
  std::optional<Scalar> number_;
};

}  // namespace stepgrad
