// The class Tensor: what it is, and how it becomes something else.
#include <stepgrad/core/autograd/node.hpp>
#include <stepgrad/core/tensor/printing.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>
#include <stepgrad/nn/module/members.hpp>

#include "arrays.hpp"
#include "bindings.hpp"

namespace stepgrad::python {
namespace {

void bind_dtypes(const nb::module_& module) {
  nb::enum_<DType> dtype(module, "dtype", "The type of a tensor's elements.");
  for (const DType each : {bool_, uint8, int8, int16, int32, int64, float32, float64})
    dtype.value(each == bool_ ? "bool_" : to_string(each), each);
  const auto name = [](DType each) { return std::string("stepgrad.") + to_string(each); };
  dtype.def("__repr__", name).def("__str__", name);
  dtype.def_prop_ro("is_floating_point", [](DType each) { return is_floating_point(each); });

  nb::enum_<MemoryFormat>(module, "memory_format", "How the elements lie in memory.")
      .value("contiguous_format", MemoryFormat::contiguous)
      .value("channels_last", MemoryFormat::channels_last);

  nb::class_<IntegerInfo>(module, "iinfo", "The limits of an integer dtype.")
      .def("__init__", [](IntegerInfo* self, DType of) { new (self) IntegerInfo(iinfo(of)); })
      .def_ro("bits", &IntegerInfo::bits)
      .def_ro("min", &IntegerInfo::min)
      .def_ro("max", &IntegerInfo::max);
  nb::class_<FloatInfo>(module, "finfo", "The limits of a floating-point dtype.")
      .def("__init__", [](FloatInfo* self, DType of) { new (self) FloatInfo(finfo(of)); })
      .def_ro("bits", &FloatInfo::bits)
      .def_ro("min", &FloatInfo::min)
      .def_ro("max", &FloatInfo::max)
      .def_ro("eps", &FloatInfo::eps)
      .def_ro("tiny", &FloatInfo::tiny);
}

Scalar item(const Tensor& x) {
  return visit_dtype(x.dtype(), [&]<class T>() { return Scalar(x.item<T>()); });
}

/// `Tensor(2, 3)` and `Tensor([1, 2])`.
void construct(Tensor* self, const nb::args& given) {
  const bool is_data = given.size() == 1 && !PyLong_Check(nb::handle(given[0]).ptr());
  new (self) Tensor(is_data ? copy_of(given[0], float32)
                            : empty(given.empty() ? Shape{0} : shape_from(given)).zero_());
}

/// Each argument is a dtype, a tensor that has one, a memory format or a device.
Tensor convert(Tensor x, const nb::args& given, const nb::kwargs& named) {
  named.attr("pop")("non_blocking", nb::none());
  if (nb::cast<bool>(named.attr("pop")("copy", false))) x = x.clone();
  for (const nb::handle target : nb::list(given) + named.values()) {
    if (nb::isinstance<DType>(target)) {
      x = x.to(nb::cast<DType>(target));
    } else if (nb::isinstance<Tensor>(target)) {
      x = x.to(nb::cast<const Tensor&>(target).dtype());
    } else if (nb::isinstance<MemoryFormat>(target)) {
      x = x.contiguous(nb::cast<MemoryFormat>(target));
    } else {
      check_device(target);
    }
  }
  return x;
}

std::string describe(const Tensor& x) {
  const Unobserved unobserved;
  return to_string(x);
}

/// For pickle and copy.
nb::tuple reduce(nb::handle self) {
  const auto& x = nb::cast<const Tensor&>(self);
  STEPGRAD_CHECK(x.is_leaf(), Error,
                 "cannot copy or pickle the result of '{}' with its graph; use detach()",
                 x.impl().node->name);
  const nb::object rebuild = nb::module_::import_("stepgrad._serialization").attr("rebuild_tensor");
  const nb::object values = read_only_array(x);
  return nb::make_tuple(rebuild, nb::make_tuple(self.type(), values, x.requires_grad()),
                        nb::getattr(self, "__dict__", nb::none()));
}

void bind_properties(nb::class_<Tensor>& tensor) {
  tensor.def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape, "The size of each axis.")
      .def_prop_ro("ndim", &Tensor::dim)
      .def_prop_ro("nbytes", &Tensor::nbytes)
      .def_prop_ro("is_cuda", [](const Tensor& /*x*/) { return false; })
      .def_prop_ro("device",
                   [](const Tensor& /*x*/) {
                     return Any(nb::module_::import_("stepgrad").attr("device")("cpu"));
                   })
      .def("dim", &Tensor::dim, "The number of axes.")
      .def("numel", &Tensor::numel, "The number of elements.")
      .def("size", &Tensor::shape, "The size of each axis.")
      .def("size", &Tensor::size, "dim"_a, "The size of one axis.")
      .def("stride", &Tensor::strides, "The step along each axis, in elements.")
      .def(
          "element_size", [](const Tensor& x) { return element_size(x.dtype()); },
          "Bytes in an element.")
      .def(
          "data_ptr", [](const Tensor& x) { return reinterpret_cast<uintptr_t>(x.raw_data()); },
          "The address of the first element.")
      .def(
          "is_floating_point", [](const Tensor& x) { return is_floating_point(x.dtype()); },
          "Whether the dtype is float32 or float64.")
      .def("is_contiguous", &Tensor::is_contiguous, "memory_format"_a = MemoryFormat::contiguous,
           "Whether the elements lie in that order, without gaps.");
}

void bind_conversions(nb::class_<Tensor>& tensor) {
  tensor.def("to", convert, "With another dtype or memory format. The only device is the CPU.")
      .def("type", &Tensor::to, "dtype"_a, unlocked, "With another dtype.")
      .def(
          "type_as", [](const Tensor& x, const Tensor& other) { return x.to(other.dtype()); },
          "other"_a, "With the dtype of `other`.")
      .def(
          "cpu", [](Self self) { return self; }, "The tensor itself.")
      .def("item", item, "The only element, as a Python number.");
  for (const auto& [name, dtype] : {std::pair("float", float32),
                                    {"double", float64},
                                    {"long", int64},
                                    {"int", int32},
                                    {"short", int16},
                                    {"char", int8},
                                    {"byte", uint8},
                                    {"bool", bool_}}) {
    tensor.def(
        name, [dtype = dtype](const Tensor& x) { return x.to(dtype); }, unlocked,
        fmt::format("As {}.", to_string(dtype)).c_str());
  }
}

void bind_protocols(nb::class_<Tensor>& tensor) {
  tensor.def("__repr__", describe)
      .def("__reduce__", reduce)
      .def("__hash__", [](const Tensor& x) { return std::hash<const void*>()(&x.impl()); })
      .def("__bool__", &Tensor::item<bool>)
      .def("__float__", &Tensor::item<double>)
      .def("__int__", [](const Tensor& x) { return x.item<int64_t>(); })
      .def("__index__",
           [](const Tensor& x) {
             STEPGRAD_CHECK(is_integer(x.dtype()) && x.numel() == 1, TypeError,
                            "only a tensor with one integer can stand for an index");
             return x.item<int64_t>();
           })
      .def("__len__",
           [](const Tensor& x) {
             STEPGRAD_CHECK(x.dim() > 0, TypeError, "len: the tensor has no axes; use item()");
             return x.size(0);
           })
      .def("__format__", [](const Tensor& x, const nb::str& spec) {
        const bool is_number = x.dim() == 0 || nb::len(spec) > 0;
        return nb::str(nb::cast(is_number ? nb::cast(item(x)) : nb::cast(describe(x)))
                           .attr("__format__")(spec));
      });
}

}  // namespace

void check_device(nb::handle device) {
  STEPGRAD_CHECK(device.is_none() || std::string_view(nb::str(device).c_str()) == "cpu", ValueError,
                 "got {}, expected a stepgrad dtype or the device 'cpu', which is the only one",
                 nb::repr(device).c_str());
}

Ops bind_tensor(const nb::module_& module) {
  bind_dtypes(module);
  nb::class_<Tensor> tensor(module, "Tensor", nb::is_weak_referenceable(), nb::dynamic_attr(),
                            "An n-dimensional array that records how to differentiate it.");
  tensor.def("__init__", construct, "float32, from data or with these sizes. See `tensor`.");
  bind_properties(tensor);
  bind_conversions(tensor);
  bind_protocols(tensor);

  nb::class_<nn::Trainable, Tensor>(module, "Parameter",
                                    "A tensor that a module registers when it is assigned to one.")
      .def(
          "__init__",
          [](nn::Trainable* self, const Data& data, bool requires_grad) {
            const Unobserved unobserved;
            new (self) nn::Trainable(data.detach().requires_grad_(requires_grad));
          },
          "data"_a, "requires_grad"_a = true);
  return {module, tensor};
}

}  // namespace stepgrad::python
