#pragma once

#include <cstdint>
#include <type_traits>

namespace stepgrad {

/// In order of promotion: the wider of two dtypes comes later.
enum class DType : uint8_t { bool_, uint8, int8, int16, int32, int64, float32, float64 };
using enum DType;

/// Calls `body.operator()<T>()` with the C++ type of `dtype`: `visit_dtype(d, [&]<class T>() {})`.
template <class Body>
decltype(auto) visit_dtype(DType dtype, Body&& body) {
  switch (dtype) {
    case bool_: return body.template operator()<bool>();
    case uint8: return body.template operator()<uint8_t>();
    case int8: return body.template operator()<int8_t>();
    case int16: return body.template operator()<int16_t>();
    case int32: return body.template operator()<int32_t>();
    case int64: return body.template operator()<int64_t>();
    case float32: return body.template operator()<float>();
    default: return body.template operator()<double>();
  }
}

/// The same for a dtype already known to be float32 or float64.
template <class Body>
decltype(auto) visit_floating(DType dtype, Body&& body) {
  if (dtype == float32) return body.template operator()<float>();
  return body.template operator()<double>();
}

/// The dtype that holds the C++ type `T`.
template <class T>
consteval DType dtype_of() {
  if (std::is_same_v<T, bool>) return bool_;
  if (std::is_same_v<T, uint8_t>) return uint8;
  if (std::is_same_v<T, int8_t>) return int8;
  if (std::is_same_v<T, int16_t>) return int16;
  if (std::is_same_v<T, int32_t>) return int32;
  if (std::is_same_v<T, int64_t>) return int64;
  if (std::is_same_v<T, float>) return float32;
  if (std::is_same_v<T, double>) return float64;
  throw "no dtype holds this C++ type";
}

constexpr bool is_floating_point(DType dtype) { return dtype >= float32; }
/// False for bool.
constexpr bool is_integer(DType dtype) { return dtype > bool_ && dtype < float32; }

/// In bytes.
inline int64_t element_size(DType dtype) {
  return visit_dtype(dtype, []<class T>() { return static_cast<int64_t>(sizeof(T)); });
}

/// "float32", "bool" and so on.
const char* to_string(DType dtype);

/// The dtype in which PyTorch would combine the two.
DType promote_types(DType a, DType b);

struct IntegerInfo {
  int bits;
  int64_t min, max;
};
struct FloatInfo {
  int bits;
  double min, max, eps, tiny;
};
IntegerInfo iinfo(DType dtype);
FloatInfo finfo(DType dtype);

}  // namespace stepgrad
