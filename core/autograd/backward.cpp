#include <map>
#include <stepgrad/core/autograd/node.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/recycling.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

namespace stepgrad {
namespace {

struct Arrival {
  std::shared_ptr<Node> node;
  Tensor grad;
  int terms = 0;
};

/// The nodes that gradients have reached, newest first. Every user of a node is newer than it, so
/// when a node comes up its gradient is complete.
using Frontier =
    std::map<uint64_t, Arrival, std::greater<>, Recycling<std::pair<const uint64_t, Arrival>>>;

/// The sum of two gradients stays deferred if either is, for the next op to make in its cache.
/// Further ones are added in place, if nothing else can see the sum.
void add(Arrival& arrival, const Tensor& grad) {
  Tensor& sum = arrival.grad;
  const bool deferred = can_add_deferred(sum, grad);
  if (deferred && arrival.terms == 1) {
    sum = deferred_sum(sum, grad);
  } else if (!is_exclusive(sum) || !sum.is_dense()) {
    sum = sum + grad;
  } else if (deferred) {
    add_deferred(sum, grad);
  } else {
    sum += grad;
  }
}

void send(Frontier& frontier, const std::shared_ptr<Node>& node, Tensor grad) {
  if (grad.shape() != node->shape) grad = sum_to(grad, node->shape);
  grad = grad.to(node->dtype);
  Arrival& arrival = frontier[node->sequence];
  if (arrival.terms == 0) {
    arrival.grad = std::move(grad);
  } else {
    add(arrival, grad);
  }
  ++arrival.terms;
  arrival.node = node;
}

void pass_through(Frontier& frontier, Node& node, const Tensor& grad) {
  try {
    STEPGRAD_CHECK(node.backward, Error,
                   "an earlier backward freed this graph; pass retain_graph to that call");
    Gradients grads = node.backward(grad);
    STEPGRAD_CHECK(grads.size() <= node.inputs.size(), ValueError,
                   "got {} gradients, expected at most one for each of the {} inputs", grads.size(),
                   node.inputs.size());
    for (size_t i = 0; i < grads.size(); ++i) {
      if (node.inputs[i] && grads[i].defined()) send(frontier, node.inputs[i], std::move(grads[i]));
    }
  } catch (Error& error) {
    error.locate("backward of " + node.name);
    throw;
  }
}

/// Leaves `tensor.grad` laid out like the tensor, and sharing memory with nothing.
void accumulate(const Tensor& tensor, Tensor grad) {
  if (tensor.grad().defined()) grad = tensor.grad() + grad;
  grad = in_order_of(grad, tensor);
  if (!is_exclusive(grad)) grad = grad.clone();
  grad.raw_data();  // Deferred, it would keep parts of the graph.
  grad.impl().is_view = false;
  tensor.set_grad(grad);
}

}  // namespace

void Tensor::backward(const Tensor& gradient, bool retain_graph) const {
  STEPGRAD_CHECK(requires_grad(), Error,
                 "backward: the tensor has no graph; it must come from a tensor with "
                 "requires_grad_(), outside any NoGrad scope");
  STEPGRAD_CHECK(gradient.defined() ? gradient.shape() == shape() : numel() == 1, ValueError,
                 "backward: got a tensor of shape {}; reduce it to one number, or pass a gradient "
                 "of that shape",
                 to_string(shape()));
  const Unobserved unobserved;
  Frontier frontier;
  send(frontier, impl().node, gradient.defined() ? gradient.detach() : ones_like(*this));

  std::vector<std::pair<Tensor, Tensor>> results;
  while (!frontier.empty()) {
    Arrival next = std::move(frontier.extract(frontier.begin()).mapped());
    for (const auto& hook : std::vector(next.node->hooks)) next.grad = hook(next.grad);
    // First, so that the op does not take this gradient for its own to write over.
    if (auto keeper = next.node->keeper.lock())
      results.emplace_back(Tensor(std::move(keeper)), next.grad);
    if (!next.node->inputs.empty()) pass_through(frontier, *next.node, next.grad);
    if (!retain_graph) next.node->backward = nullptr;  // Frees what the op saved.
  }
  // Only now, so that a pass that throws changes no gradient.
  for (auto& [tensor, grad] : results) accumulate(tensor, std::move(grad));
}

}  // namespace stepgrad
