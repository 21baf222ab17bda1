#include "arrays.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

#include "bindings.hpp"

namespace stepgrad::python {
namespace {

using Writable = nb::ndarray<nb::device::cpu>;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  return visit_dtype(dtype, []<class T>() { return nb::dtype<T>(); });
}

/// A tensor on the array's own memory, if there can be one.
std::optional<Tensor> adopt(nb::handle object) {
  Writable array;
  if (!nb::try_cast(object, array, false)) return {};
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const Shape strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  for (const DType dtype : {bool_, uint8, int8, int16, int32, int64, float32, float64}) {
    if (array.dtype() != dlpack_dtype(dtype)) continue;
    if (shape.numel() == 0) return empty(shape, dtype);
    const bool aligned = reinterpret_cast<uintptr_t>(array.data()) % element_size(dtype) == 0;
    if (!aligned || std::any_of(strides.begin(), strides.end(), [](auto s) { return s < 0; }))
      return {};
    return from_blob(array.data(), shape, dtype, strides, std::make_shared<Writable>(array));
  }
  return {};
}

/// The NumPy dtype of ours that holds every value of `array`.
std::string holding_dtype(nb::handle array) {
  auto name = nb::cast<std::string>(array.attr("dtype").attr("name"));
  if (name == "float16" || name == "bfloat16") return "float32";
  if (name == "uint16") return "int32";
  if (name == "uint32") return "int64";
  if (name != "uint64") return name;
  STEPGRAD_CHECK(nb::int_(array.attr("max")("initial"_a = 0)) <= nb::int_(INT64_MAX), ValueError,
                 "got uint64 values that int64 cannot hold; convert them to float64");
  return "int64";
}

template <class... Kind>
nb::object export_as(const Tensor& x) {
  const std::vector<size_t> shape(x.shape().begin(), x.shape().end());
  const nb::capsule owner(new std::shared_ptr<Storage>(x.impl().storage), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<Storage>*>(held);
  });
  static double nothing;  // NumPy refuses a null pointer, even for no elements.
  void* data = x.numel() == 0 ? &nothing : const_cast<void*>(x.raw_data());
  return nb::cast(nb::ndarray<Kind...>(data, shape.size(), shape.data(), owner, x.strides().begin(),
                                       dlpack_dtype(x.dtype()), nb::device::cpu::value));
}

/// For those who may write to the memory whenever they like.
const Tensor& lent(const Tensor& x) {
  InterceptorScope::report_escape("making an array of it", x);
  x.impl().storage->lend();
  return x;
}

nb::object dlpack_capsule(const Tensor& x, const nb::kwargs& options) {
  const nb::object copy = options.attr("pop")("copy", nb::none());
  const Tensor given = copy.is(nb::bool_(true)) ? copy_of(nb::cast(x)) : x;
  return export_as<nb::array_api>(lent(given)).attr("__dlpack__")(**options);
}

nb::object array_protocol(const Tensor& x, nb::handle dtype, std::optional<bool> copy) {
  if (copy.value_or(false)) return numpy().attr("array")(read_only_array(x), dtype);
  return numpy().attr("asarray")(to_numpy(x), dtype);
}

}  // namespace

nb::module_ numpy() { return nb::module_::import_("numpy"); }

Tensor share(nb::handle array) {
  if (nb::isinstance<Tensor>(array)) return nb::cast<const Tensor&>(array).detach();
  if (auto shared = adopt(array)) return *shared;
  STEPGRAD_CHECK(!PyCapsule_CheckExact(array.ptr()), ValueError,
                 "got a DLPack capsule that was used already, or whose memory cannot be shared; "
                 "pass the array itself");
  const bool only_dlpack = nb::hasattr(array, "__dlpack__") && !nb::hasattr(array, "__array__");
  const nb::object values = numpy().attr(only_dlpack ? "from_dlpack" : "asarray")(array);
  const std::string kind = nb::str(values.attr("dtype").attr("kind")).c_str();
  STEPGRAD_CHECK(kind != "U" && kind != "S", TypeError, "got text, expected a dtype of numbers");
  const auto copied = adopt(numpy().attr("array")(values, holding_dtype(values), "order"_a = "C"));
  STEPGRAD_CHECK(copied, TypeError, "got data of dtype {}, expected bools, integers or floats",
                 nb::str(values.attr("dtype").attr("name")).c_str());
  return *copied;
}

Tensor copy_of(nb::handle data, std::optional<DType> dtype) {
  const Tensor source = nb::isinstance<Tensor>(data) ? nb::cast<Tensor>(data) : share(data);
  InterceptorScope::report_escape("making a new tensor of its values", source);
  const bool plain_floats = source.dtype() == float64 && !nb::hasattr(data, "dtype");
  Tensor copy = empty_like(source, dtype.value_or(plain_floats ? float32 : source.dtype()));
  const Unlocked unlocked_while_copying;
  copy_elements(copy, source);
  return copy;
}

nb::object read_only_array(const Tensor& x) {
  InterceptorScope::report_escape("making an array of it", x);
  return export_as<nb::numpy, nb::ro>(x);
}

nb::object to_numpy(const Tensor& x) {
  // Lending would cost a tensor its codes, and a hook that only looks must not change a result.
  const bool read_only = x.impl().storage->codes() != nullptr || has_copied_view(x);
  return read_only ? read_only_array(x) : export_as<nb::numpy>(lent(x));
}

void bind_arrays(Ops& ops) {
  using Array = nb::typed<nb::object, NumpyArray>;
  ops.module
      .def(
          "from_numpy", [](nb::handle array) { return share(array); }, "ndarray"_a,
          "A tensor on the array's memory. A read-only or reversed array is copied.")
      .def(
          "from_dlpack", [](nb::handle array) { return share(array); }, "ext_tensor"_a,
          "A tensor on the memory of another library's array, or of a DLPack capsule.");
  ops.tensor
      .def(
          "numpy", [](const Tensor& x, bool /*force*/) { return Array(to_numpy(x)); },
          nb::kw_only(), "force"_a = false,
          "An array on the same memory. That of a fake-quantized tensor is read-only.")
      .def(
          "tolist", [](const Tensor& x) { return Any(read_only_array(x).attr("tolist")()); },
          "The elements as nested lists.")
      .def("__array__", array_protocol, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", dlpack_capsule)
      .def("__dlpack_device__",
           [](const Tensor& /*x*/) { return std::pair(nb::device::cpu::value, 0); });
  ops.tensor.attr("__array_priority__") = 1000;  // So that `array * tensor` is a tensor.
}

}  // namespace stepgrad::python
