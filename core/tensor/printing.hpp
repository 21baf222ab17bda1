#pragma once

#include <iosfwd>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// As PyTorch prints it. Above 1000 elements, only the first and last three along each axis show.
std::string to_string(const Tensor& x);

std::ostream& operator<<(std::ostream& stream, const Tensor& x);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);
std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace stepgrad
