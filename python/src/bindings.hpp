#pragma once

#include <stepgrad/core/autograd/grad_mode.hpp>

#include "conversions.hpp"
#include "copied_views.hpp"

namespace stepgrad::python {

// Names for the stubs.
struct NumpyArray {};
struct AnyType {};
STEPGRAD_CONVERSION(NumpyArray, "", "numpy.typing.NDArray[typing.Any]");
STEPGRAD_CONVERSION(AnyType, "typing.Any", "typing.Any");
using Any = nb::typed<nb::object, AnyType>;
/// The Python object of a tensor, for methods that return that very object.
using Self = nb::typed<nb::object, Tensor>;

/// What `x.data` gives. Scripts write through it to go behind autograd's back.
struct TensorData : Tensor {};

/// The tensor that a method changes in place, with the grad mode for that change.
class Destination {
 public:
  explicit Destination(nb::handle self)
      : tensor(nb::cast<const Tensor&>(self)),
        mode_(is_grad_enabled() && !nb::isinstance<TensorData>(self)) {
    check_no_copied_view(tensor);
  }

  const Tensor& tensor;

 private:
  GradMode mode_;
};

/// Most ops are both `stepgrad.f(x, ...)` and `x.f(...)`.
struct Ops {
  nb::module_ module;
  nb::class_<Tensor> tensor;

  /// `extra` names the arguments after the first.
  template <class Function, class... Extra>
  void def(const char* name, Function function, const Extra&... extra) {
    module.def(name, function, "input"_a, extra...);
    tensor.def(name, function, extra...);
  }
};

/// Throws unless `device` is None or names the CPU.
void check_device(nb::handle device);

// stepgrad
Ops bind_tensor(const nb::module_& module);
void bind_arrays(Ops& ops);
void bind_autograd(Ops& ops, nb::module_ autograd);
void bind_creation(Ops& ops);
void bind_elementwise(Ops& ops);
void bind_files(nb::module_ module);
void bind_indexing(Ops& ops);
void bind_reductions(Ops& ops);
void bind_shapes(Ops& ops);

// stepgrad.nn and stepgrad.optim
void bind_functional(nb::module_ module);
void bind_module(nb::module_ module);
void bind_layers(nb::module_ module);
void bind_training(nb::module_ module);

// stepgrad.quant: what it offers as it is, and what its Python classes are built on.
void bind_quant(const nb::module_& module, const nb::module_& parts);

}  // namespace stepgrad::python
