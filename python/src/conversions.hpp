#pragma once

// How the library's small types cross to Python and back.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stepgrad/core/io/tensor_map.hpp>
#include <stepgrad/core/ops/operand.hpp>
#include <stepgrad/core/ops/sizes.hpp>
#include <stepgrad/core/support/check.hpp>

#include "interpreter.hpp"

namespace stepgrad::python {

using namespace nb::literals;

/// A tensor, or an array that becomes one.
struct Data : Tensor {};
/// A tensor, or None for an undefined one.
struct Maybe : Tensor {};
/// A string or an `os.PathLike`.
struct Path : std::string {};

/// A specialization has the type's `name` in the stubs, `from`, which gives nothing for an object
/// of another type, and, if the type is ever returned, `to`.
template <class T>
struct Conversion {};

#define STEPGRAD_CONVERSION(Type, accepted, returned)                     \
  template <>                                                             \
  struct Conversion<Type> {                                               \
    static constexpr auto name = nb::detail::io_name(accepted, returned); \
    static std::optional<Type> from(nb::handle object);                   \
    static nb::object to(const Type& value);                              \
  }

STEPGRAD_CONVERSION(Shape, "collections.abc.Sequence[int]", "tuple[int, ...]");
STEPGRAD_CONVERSION(Dims, "int | collections.abc.Sequence[int] | None", "tuple[int, ...]");
STEPGRAD_CONVERSION(Sizes, "int | collections.abc.Sequence[int] | None", "tuple[int, ...]");
STEPGRAD_CONVERSION(Scalar, "float", "float");
STEPGRAD_CONVERSION(Operand, "stepgrad._typing.Operand", "");
STEPGRAD_CONVERSION(Data, "stepgrad._typing.Data", "");
STEPGRAD_CONVERSION(Maybe, "stepgrad._C.core.Tensor | None", "stepgrad._C.core.Tensor | None");
STEPGRAD_CONVERSION(Path, "str | os.PathLike[str]", "");
STEPGRAD_CONVERSION(TensorMap, "collections.abc.Mapping[str, stepgrad._typing.Data]",
                    "dict[str, stepgrad._C.core.Tensor]");

/// What `f(2, 3)` and `f((2, 3))` both mean.
Shape shape_from(const nb::args& sizes);

/// What Python code returned or passed, as a `T`. The error says `what` it was, and the `expected`.
template <class T>
T expect(nb::handle object, std::string_view what, std::string_view expected) {
  try {
    return nb::cast<T>(object);
  } catch (const nb::cast_error&) {
    throw TypeError(
        fmt::format("{}: got {}, expected {}", what, nb::inst_name(object).c_str(), expected));
  }
}

/// The choice called `name`.
template <class T>
T choose(const char* option, std::string_view name,
         std::initializer_list<std::pair<const char*, T>> choices) {
  std::string names;
  for (const auto& [candidate, value] : choices) {
    if (name == candidate) return value;
    names += fmt::format(" '{}'", candidate);
  }
  throw ValueError(fmt::format("got {} '{}', expected one of{}", option, name, names));
}

}  // namespace stepgrad::python

namespace nanobind::detail {

template <class T>
requires requires { stepgrad::python::Conversion<T>::name; }
struct type_caster<T, int> {
  using Conversion = stepgrad::python::Conversion<T>;
  using Value = T;
  static constexpr auto Name = Conversion::name;
  template <class As>
  using Cast = movable_cast_t<As>;
  template <class As>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle object, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      value = Conversion::from(object);
    } catch (const std::exception&) {
      return false;
    }
    return value.has_value();
  }

  static handle from_cpp(const T& given, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      return Conversion::to(given).release();
    } catch (const std::exception&) {
      return {};
    }
  }

  explicit operator T&() { return *value; }
  explicit operator T&&() { return std::move(*value); }

  std::optional<T> value;
};

}  // namespace nanobind::detail
