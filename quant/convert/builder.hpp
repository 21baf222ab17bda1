#pragma once

#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant {

/// Appends layers to a program, and keeps track of how their values lie in memory.
class Builder {
 public:
  integer::Program program;
  std::string name;  ///< Given to the layers that are added next.

  /// A copy, because adding layers moves the values.
  integer::Value operator[](int value) const { return program.values[value]; }

  int add_value(const integer::Value& value);
  /// Adds a layer whose output is on the grid of `grid`, with this shape and order.
  int add(integer::Operation operation, std::vector<int> inputs, integer::Value grid,
          const Shape& shape, const Shape& order);

  /// `value`, or a copy of it broadcast to `shape` and laid out in `order`.
  int arrange(int value, const Shape& shape, const Shape& order);
  int arrange(int value, MemoryFormat format);
  int reshape(int value, const Shape& shape);
};

}  // namespace stepgrad::quant
