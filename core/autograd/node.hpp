#pragma once

#include <stepgrad/core/autograd/op.hpp>

namespace stepgrad {

/// A tensor's place in the graph: the op that made it, or, with no inputs, a leaf.
struct Node {
  Node(std::string name, const Tensor& tensor);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  std::string name;
  Shape shape;
  DType dtype;
  uint64_t sequence;  ///< Above that of every input, because those were made first.
  std::vector<std::shared_ptr<Node>> inputs;  ///< Null where an input needs no gradient.
  Backward backward;
  std::vector<std::function<Tensor(const Tensor&)>> hooks;  ///< Each may replace the gradient.
  std::weak_ptr<TensorImpl> keeper;  ///< The tensor whose `grad()` receives the gradient, if any.
};

}  // namespace stepgrad
