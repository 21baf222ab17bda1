// Gradients: a tensor's own, hooks on them, and ops whose gradient is written in Python.
#include <nanobind/stl/function.h>

#include <stepgrad/core/autograd/gradcheck.hpp>
#include <stepgrad/core/autograd/node.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>
#include <unordered_set>

#include "bindings.hpp"

namespace stepgrad::python {
namespace {

/// A `with` block need not end on the thread, or in the order, that a scope object would ask for.
/// So this begins a scope that never ends.
void set_grad_enabled(bool enabled) {
  alignas(GradMode) std::byte room[sizeof(GradMode)];
  new (room) GradMode(enabled);
}

/// `x.data = values`: `x` keeps its identity and its place in the graph, and takes other memory.
void set_data(const Tensor& x, const Data& values) {
  InterceptorScope::report_escape("assigning its data", x);
  InterceptorScope::report_escape("assigning it as data", values);
  const bool alike = values.shape() == x.shape() && values.dtype() == x.dtype();
  STEPGRAD_CHECK(alike || !x.requires_grad() || (x.is_leaf() && values.dtype() == x.dtype()),
                 ValueError, "data: got {} {} for a tensor of {} {} that requires a gradient",
                 to_string(values.dtype()), to_string(values.shape()), to_string(x.dtype()),
                 to_string(x.shape()));
  const Tensor source = alike ? in_order_of(values, x) : densified(values);
  TensorImpl& impl = x.impl();
  impl.storage = source.impl().storage;
  impl.layout = source.impl().layout;
  impl.dtype = source.dtype();
  impl.pending.reset();
  if (alike) return;
  impl.grad = {};
  if (!x.requires_grad()) return;
  impl.node->keeper.reset();  // Older graphs would send a gradient of the old shape.
  x.requires_grad_(false).requires_grad_(true);
}

void set_grad(const Tensor& x, const Maybe& grad) {
  const Unobserved unobserved;
  x.set_grad(grad.defined() ? grad.detach() : Tensor());
}

/// `find_hook()` gives the function to call, or None once there is none.
void add_hook(const Tensor& x, nb::callable find_hook) {
  STEPGRAD_CHECK(x.requires_grad(), Error,
                 "register_hook: the tensor has no gradient; call requires_grad_() on its source");
  x.impl().pending.reset();  // Ops that fuse with a pending tensor would send the gradient past it.
  x.impl().node->hooks.emplace_back([find = Shared(std::move(find_hook))](const Tensor& grad) {
    const Locked locked;
    const nb::object hook = (*find)();
    if (hook.is_none()) return grad;
    const auto result = expect<Maybe>(hook(Tensor(grad)), "a gradient hook", "a tensor or None");
    if (!result.defined()) return grad;
    STEPGRAD_CHECK(result.shape() == grad.shape(), ValueError,
                   "a gradient hook: got shape {}, expected {}", to_string(result.shape()),
                   to_string(grad.shape()));
    return result.to(grad.dtype());
  });
}

/// Gives `result`, which other ops have made, the gradient that `backward` computes.
Tensor attach(const std::string& name, const std::vector<Maybe>& inputs, const Tensor& result,
              bool traced, nb::callable backward) {
  const auto with_gradient = [&] {
    Op op(name, {inputs.begin(), inputs.end()});
    return op.finish(result, [backward = Shared(std::move(backward))](const Tensor& grad) {
      const Locked locked;
      const auto grads =
          expect<std::vector<Maybe>>((*backward)(Tensor(grad)), "the gradients", "tensors or None");
      return Gradients(grads.begin(), grads.end());
    });
  };
  if (!traced) return with_gradient();
  // An interceptor has seen the ops that made the result, and now sees only a change of name.
  Op renaming("detach", {result});
  return renaming.finish(with_gradient());
}

/// While it lives, backward leaves the gradients of `wanted` in tensors of its own, and no others.
class Diversion {
 public:
  Diversion(const Tensor& output, const std::vector<Tensor>& wanted) {
    for (const Tensor& x : wanted) {
      STEPGRAD_CHECK(x.requires_grad() && !x.impl().node->keeper.expired(), Error,
                     "grad: expected inputs that are leaves and require a gradient, or that had "
                     "retain_grad() called before they were used");
    }
    std::unordered_set<Node*> seen;
    for (std::vector nodes{output.impl().node}; !nodes.empty();) {
      const std::shared_ptr<Node> node = std::move(nodes.back());
      nodes.pop_back();
      if (!node || !seen.insert(node.get()).second) continue;
      nodes.insert(nodes.end(), node->inputs.begin(), node->inputs.end());
      if (!node->keeper.expired()) keepers_.emplace_back(node, std::exchange(node->keeper, {}));
    }
    for (const Tensor& x : wanted) {
      std::weak_ptr<TensorImpl>& keeper = x.impl().node->keeper;
      const bool is_first = seen.erase(x.impl().node.get()) > 0;
      const bool repeats = !is_first && keeper.lock() != x.shared_impl();
      receivers.push_back(repeats ? Tensor(keeper.lock()) : with_layout(x, x.impl().layout));
      if (is_first) keeper = receivers.back().shared_impl();
    }
  }
  Diversion(const Diversion&) = delete;
  Diversion& operator=(const Diversion&) = delete;
  ~Diversion() {
    for (const auto& [node, keeper] : keepers_) node->keeper = keeper;
  }

  std::vector<Tensor> receivers;

 private:
  std::vector<std::pair<std::shared_ptr<Node>, std::weak_ptr<TensorImpl>>> keepers_;
};

std::vector<Maybe> gradients_of(const Tensor& output, const std::vector<Tensor>& inputs,
                                const Maybe& gradient, bool retain_graph) {
  const Diversion diversion(output, inputs);
  output.backward(gradient, retain_graph);
  std::vector<Maybe> grads;
  grads.reserve(inputs.size());
  for (const Tensor& receiver : diversion.receivers) grads.push_back({receiver.grad()});
  return grads;
}

}  // namespace

void bind_autograd(Ops& ops, nb::module_ autograd) {
  ops.module.def("is_grad_enabled", is_grad_enabled, "Whether ops on this thread record a graph.");
  ops.def("detach", &Tensor::detach, "The same memory, cut off from the graph.");
  ops.tensor
      .def_prop_rw("requires_grad", &Tensor::requires_grad,
                   [](const Tensor& x, bool required) { x.requires_grad_(required); })
      .def_prop_rw(
          "grad", [](const Tensor& x) { return Maybe{x.grad()}; }, set_grad,
          nb::for_setter("grad"_a.none()), "None until a backward pass reaches this leaf.")
      .def_prop_rw(
          "data", [](const Tensor& x) { return Self(nb::cast(TensorData{x.detach()})); }, set_data,
          "The values, without the graph.")
      .def_prop_ro("is_leaf", &Tensor::is_leaf)
      .def_prop_ro(
          "grad_fn",
          [](const Tensor& x) {
            return x.is_leaf() ? std::nullopt : std::optional(x.impl().node->name);
          },
          "The name of the op that made this tensor, if it is in a graph.")
      .def(
          "requires_grad_",
          [](Self self, bool required) {
            nb::cast<const Tensor&>(self).requires_grad_(required);
            return self;
          },
          "requires_grad"_a = true, "Sets whether this leaf gets a gradient.")
      .def("retain_grad", &Tensor::retain_grad,
           "Keeps `grad` for a tensor that is not a leaf. Call it before the tensor is used.")
      .def(
          "backward",
          [](const Tensor& x, const Maybe& gradient, std::optional<bool> retain_graph) {
            x.backward(gradient, retain_graph.value_or(false));
          },
          "gradient"_a = nb::none(), "retain_graph"_a = nb::none(), unlocked,
          "Adds the gradient of this tensor to `grad` of every leaf that it came from.")
      .def(
          "register_hook",
          [](nb::handle self, nb::handle hook) {
            return Any(nb::module_::import_("stepgrad._hooks").attr("on_gradient")(self, hook));
          },
          "hook"_a, "Calls `hook(grad)` in backward; it may return another. Gives a handle.");

  nb::class_<TensorData, Tensor>(autograd, "TensorData", "Writes to it record no gradient.")
      .def("__reduce__",
           [](const TensorData& x) { return Any(nb::cast(Tensor(x)).attr("__reduce__")()); });
  nb::class_<Saved>(autograd, "Saved", "A tensor that is refused if it was overwritten meanwhile.")
      .def(nb::init<const Tensor&>())
      .def("get", [](const Saved& saved) { return Tensor(*saved); });
  autograd.def("set_grad_enabled", set_grad_enabled)
      .def("add_hook", add_hook)
      .def("attach", attach)
      .def("unobserved",
           [](const nb::callable& function) {
             const Unobserved unobserved;
             return Any(function());
           })
      .def("gradients_of", gradients_of, "output"_a, "inputs"_a, "gradient"_a.none(),
           "retain_graph"_a, unlocked)
      .def("gradcheck", [](const std::function<Tensor(const std::vector<Tensor>&)>& function,
                           const std::vector<Tensor>& inputs, double eps, double atol, double rtol,
                           bool raise_exception) {
        return gradcheck(function, inputs, {eps, atol, rtol, raise_exception});
      });
}

}  // namespace stepgrad::python
