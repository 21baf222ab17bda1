#include <algorithm>
#include <stepgrad/core/autograd/node.hpp>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/recycling.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {

Saved::Saved(const Tensor& tensor) {
  if (!tensor.defined()) return;
  tensor_ = with_layout(tensor, tensor.impl().layout);  // No node, so no cycle through the graph.
  std::shared_ptr<Storage>& storage = tensor_.impl().storage;
  if (auto recipe = storage->compact_recipe())
    storage = make_recycled<Storage>(storage->bytes(), std::move(recipe), nullptr);
  version_ = storage->version();
}

const Tensor& Saved::operator*() const {
  STEPGRAD_CHECK(!tensor_.defined() || tensor_.impl().storage->version() == version_, Error,
                 "a tensor of shape {} that the gradient needs was overwritten after the forward "
                 "pass; run backward before changing it, or change a clone",
                 to_string(tensor_.shape()));
  return tensor_;
}

Op::Op(std::string name, std::vector<Tensor> inputs, Attributes attributes)
    : call_{std::move(name), std::move(inputs), std::move(attributes)} {}

bool Op::needs_grad(size_t input) const {
  const Tensor& x = call_.inputs.at(input);
  return x.defined() && x.requires_grad() && is_grad_enabled();
}

bool Op::needs_grad() const {
  for (size_t input = 0; input < call_.inputs.size(); ++input) {
    if (needs_grad(input)) return true;
  }
  return false;
}

Tensor Op::attach(Tensor result, Backward backward) const {
  // The result may be a tensor that others hold, or have a history: leave that one alone.
  const TensorImpl& given = result.impl();
  if (result.shared_impl().use_count() > 1 || given.node || given.pending) {
    const bool is_view = given.is_view || given.storage.use_count() > 1;
    result = with_layout(result, given.layout);
    result.impl().is_view = is_view;
  }
  if (!backward || !is_floating_point(result.dtype())) return result;

  auto node = make_recycled<Node>(call_.name, result);
  node->backward = std::move(backward);
  node->inputs.reserve(call_.inputs.size());
  for (const Tensor& x : call_.inputs)
    node->inputs.push_back(x.defined() ? x.impl().node : nullptr);
  result.impl().node = std::move(node);
  return result;
}

Tensor Op::finish(Tensor result) {
  // A view of the op's own scratch tensor is nobody's view.
  const auto shares = [&](const Tensor& x) {
    return x.defined() && x.impl().storage == result.impl().storage;
  };
  if (result.impl().is_view && result.shared_impl().use_count() == 1) {
    result.impl().is_view = std::any_of(call_.inputs.begin(), call_.inputs.end(), shares);
  }
  return hidden_.show(call_, std::move(result));
}

}  // namespace stepgrad
