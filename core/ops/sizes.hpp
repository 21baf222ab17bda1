#pragma once

#include <stepgrad/core/tensor/shape.hpp>

namespace stepgrad {

/// An option with one number for each spatial axis, or one for all: `3` or `{10, 4}`.
struct Sizes : Shape {
  Sizes() = default;
  Sizes(int64_t all) : Shape{all} {}
  Sizes(std::initializer_list<int64_t> each) : Shape(each) {}
  Sizes(const Shape& each) : Shape(each) {}

  /// One number for each of `axes` axes, each at least `least`. Errors name `op` and `option`.
  Shape per_axis(std::string_view op, const char* option, int axes, int64_t least) const;
};

}  // namespace stepgrad
