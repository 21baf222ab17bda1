#pragma once

#include <stepgrad/core/autograd/interceptor.hpp>

namespace stepgrad::quant {

/// The ops of one forward pass, in the order they ran.
struct Graph {
  static constexpr int none = -1;

  struct Value {
    Shape shape;
    Shape order;  ///< Of the axes in memory.
    DType dtype;
    int producer = none;
    /// Defined unless the value depends on the model's inputs.
    Tensor constant{};
  };

  struct Op {
    std::string name;
    std::vector<int> inputs;  ///< `none` for one that was left out.
    Attributes attributes;
    int output;
    std::string path;  ///< Of the module that ran it.
    std::string site;  ///< Tells it from that module's other ops: "relu", "add", "add_1".
  };

  std::vector<Value> values;
  std::vector<Op> ops;
  std::vector<int> inputs;
  int output = none;

  bool varies(int value) const { return value != none && !values[value].constant.defined(); }
  /// The tensor of a constant; undefined for `none`.
  Tensor constant(int value) const { return value == none ? Tensor() : values[value].constant; }
  const Op* producer(int value) const {
    return values[value].producer == none ? nullptr : &ops[values[value].producer];
  }
  /// For each value, the ops that use it and that the output depends on.
  std::vector<std::vector<int>> users() const;
  /// Each op after those that make its inputs, taken from left to right. Unlike the order in which
  /// they ran, it is the same for `f(x) + f(y)` under every compiler. Unused ops come last.
  std::vector<int> dataflow_order() const;
};

/// "blocks.0 (add_1)", for messages.
std::string describe(const Graph::Op& op);

}  // namespace stepgrad::quant
