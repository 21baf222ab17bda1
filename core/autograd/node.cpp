#include <atomic>
#include <stepgrad/core/autograd/node.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

std::atomic<uint64_t> next_sequence = 0;

struct Remains {
  std::vector<std::shared_ptr<Node>> inputs;
  Backward backward;
};
thread_local std::vector<Remains>* to_free = nullptr;

}  // namespace

Node::Node(std::string name, const Tensor& tensor)
    : name(std::move(name)),
      shape(tensor.shape()),
      dtype(tensor.dtype()),
      sequence(next_sequence.fetch_add(1, std::memory_order_relaxed)) {}

// Freeing a node frees its inputs, and theirs. The outermost destructor does it all in a loop, so
// that a long chain does not overflow the stack.
Node::~Node() {
  if (to_free != nullptr) {
    to_free->push_back({std::move(inputs), std::move(backward)});
    return;
  }
  std::vector<Remains> queue;
  to_free = &queue;
  inputs.clear();
  backward = nullptr;
  while (!queue.empty()) {
    const Remains last = std::move(queue.back());
    queue.pop_back();
  }
  to_free = nullptr;
}

bool Tensor::requires_grad() const { return impl().node != nullptr; }
bool Tensor::is_leaf() const { return !requires_grad() || impl().node->inputs.empty(); }
Tensor Tensor::grad() const { return impl().grad; }

const Tensor& Tensor::requires_grad_(bool required) const {
  if (required == requires_grad()) return *this;
  STEPGRAD_CHECK(is_leaf(), Error,
                 "requires_grad_: the tensor was made by '{}', expected a leaf; use detach()",
                 impl().node->name);
  STEPGRAD_CHECK(is_floating_point(dtype()), TypeError,
                 "requires_grad_: got {}, but only floats have gradients; convert with to(float32)",
                 to_string(dtype()));
  impl().node = required ? std::make_shared<Node>("leaf", *this) : nullptr;
  if (required) retain_grad();
  return *this;
}

void Tensor::retain_grad() const {
  STEPGRAD_CHECK(requires_grad(), Error,
                 "retain_grad: the tensor has no gradient; call requires_grad_() on its source");
  impl().node->keeper = impl_;
  impl().pending.reset();  // Ops that fuse with a pending tensor would send the gradient past it.
}

void Tensor::set_grad(const Tensor& grad) const {
  STEPGRAD_CHECK(!grad.defined() || (grad.shape() == shape() && grad.dtype() == dtype()),
                 ValueError, "set_grad: got {} {}, expected the tensor's own {} {}",
                 to_string(grad.dtype()), to_string(grad.shape()), to_string(dtype()),
                 to_string(shape()));
  impl().grad = grad;
}

Tensor Tensor::detach() const {
  Op op("detach", {*this});
  return op.finish(with_layout(*this, impl().layout));
}

}  // namespace stepgrad
