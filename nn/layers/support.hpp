#pragma once

// What the layers' source files share.

#include <stepgrad/core/ops/sizes.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad::nn {

/// Returns `count`, or throws if it is not above 0.
int64_t positive(std::string_view layer, const char* argument, int64_t count);
/// Returns `p`, or throws if it is outside [0, 1].
double probability(std::string_view layer, const char* argument, double p);

/// PyTorch's default for weights and biases: uniform within 1 / sqrt(fan_in) of 0.
Tensor uniform_for_fan_in(const Shape& shape, int64_t fan_in);

// Values as Python prints them, for `extra_repr`.
inline const char* python_bool(bool value) { return value ? "True" : "False"; }
std::string python_float(double value);
std::string python_tuple(const Shape& values);
/// One number stays a number.
std::string python_sizes(const Sizes& sizes);

}  // namespace stepgrad::nn
