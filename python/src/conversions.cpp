#include "conversions.hpp"

#include <nanobind/ndarray.h>

#include <stepgrad/core/autograd/grad_mode.hpp>

#include "arrays.hpp"

namespace stepgrad::python {
namespace {

std::optional<int64_t> integer_from(nb::handle object) {
  int64_t value = 0;
  if (PyIndex_Check(object.ptr()) == 0 || !nb::try_cast(object, value)) return {};
  return value;
}

/// None is an empty list, and a number a list of one.
std::optional<Shape> list_from(nb::handle object) {
  if (object.is_none()) return Shape();
  if (const auto value = integer_from(object)) return Shape{*value};
  return Conversion<Shape>::from(object);
}

/// Python's and NumPy's numbers.
std::optional<Scalar> number_from(nb::handle object) {
  if (PyBool_Check(object.ptr())) return Scalar(object.ptr() == Py_True);
  if (PyFloat_Check(object.ptr())) return Scalar(PyFloat_AsDouble(object.ptr()));
  if (PyLong_Check(object.ptr())) {
    const auto value = integer_from(object);
    return value ? Scalar(*value) : Scalar(nb::cast<double>(object));
  }
  if (!nb::isinstance(object, numpy().attr("generic"))) return {};
  const nb::object plain = object.attr("item")();
  return plain.type().is(object.type()) ? std::nullopt : number_from(plain);
}

}  // namespace

std::optional<Shape> Conversion<Shape>::from(nb::handle object) {
  if (PySequence_Check(object.ptr()) == 0 || nb::isinstance<nb::str>(object)) return {};
  Shape shape;
  for (const nb::handle item : object) {
    const auto size = integer_from(item);
    if (!size) return {};
    shape.push_back(*size);
  }
  return shape;
}

nb::object Conversion<Shape>::to(const Shape& value) {
  nb::list sizes;
  for (const int64_t size : value) sizes.append(size);
  return nb::tuple(sizes);
}

std::optional<Dims> Conversion<Dims>::from(nb::handle object) { return list_from(object); }
nb::object Conversion<Dims>::to(const Dims& value) { return Conversion<Shape>::to(value); }

std::optional<Sizes> Conversion<Sizes>::from(nb::handle object) { return list_from(object); }
nb::object Conversion<Sizes>::to(const Sizes& value) {
  if (value.empty()) return nb::none();
  return value.size() == 1 ? nb::cast(value[0]) : Conversion<Shape>::to(value);
}

std::optional<Scalar> Conversion<Scalar>::from(nb::handle object) {
  if (!nb::isinstance<Tensor>(object)) return number_from(object);
  const auto& x = nb::cast<const Tensor&>(object);
  if (x.numel() != 1 || (x.requires_grad() && is_grad_enabled())) return {};
  return visit_dtype(x.dtype(), [&]<class T>() { return Scalar(x.item<T>()); });
}

nb::object Conversion<Scalar>::to(const Scalar& value) {
  if (value.dtype() == bool_) return nb::cast(value.to<bool>());
  return value.dtype() == int64 ? nb::cast(value.to<int64_t>()) : nb::cast(value.to<double>());
}

std::optional<Operand> Conversion<Operand>::from(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return Operand(nb::cast<Tensor>(object));
  if (const auto number = number_from(object)) return Operand(*number);
  if (const auto data = Conversion<Data>::from(object)) return Operand(Tensor(*data));
  return {};
}

std::optional<Data> Conversion<Data>::from(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return Data{nb::cast<Tensor>(object)};
  if (!nb::ndarray_check(object) && !nb::isinstance(object, numpy().attr("generic"))) return {};
  return Data{copy_of(object)};
}

std::optional<Maybe> Conversion<Maybe>::from(nb::handle object) {
  if (object.is_none()) return Maybe();
  if (const auto data = Conversion<Data>::from(object)) return Maybe{*data};
  return {};
}

nb::object Conversion<Maybe>::to(const Maybe& value) {
  return value.defined() ? nb::cast(Tensor(value)) : nb::none();
}

std::optional<Path> Conversion<Path>::from(nb::handle object) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(object.ptr(), static_cast<void*>(&encoded)) == 0)
    throw nb::python_error();
  return Path{nb::steal<nb::bytes>(encoded).c_str()};
}

std::optional<TensorMap> Conversion<TensorMap>::from(nb::handle object) {
  TensorMap map;
  for (const nb::handle item : object.attr("items")())
    map.set(nb::cast<std::string>(item[0]), nb::cast<Data>(item[1]));
  return map;
}

nb::object Conversion<TensorMap>::to(const TensorMap& value) {
  nb::dict map;
  for (const auto& [name, tensor] : value) map[nb::cast(name)] = nb::cast(Tensor(tensor));
  return map;
}

Shape shape_from(const nb::args& sizes) {
  const bool nested = sizes.size() == 1 && !integer_from(sizes[0]);
  const nb::handle list = nested ? sizes[0] : nb::handle(sizes);
  const auto shape = Conversion<Shape>::from(list);
  STEPGRAD_CHECK(shape, TypeError, "got the sizes {}, expected integers", nb::repr(list).c_str());
  return *shape;
}

}  // namespace stepgrad::python
