#pragma once

#include <concepts>
#include <limits>
#include <stepgrad/core/tensor/dtype.hpp>

namespace stepgrad {

/// static_cast, made safe from floats to integers: they truncate and wrap as through int64,
/// saturate beyond it, and NaN gives 0.
template <class To, class From>
constexpr To convert_element(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    constexpr auto limit = static_cast<From>(0x1p63);
    if (value >= -limit && value < limit) return static_cast<To>(static_cast<int64_t>(value));
    if (value >= limit) return std::numeric_limits<To>::max();
    return value < 0 ? std::numeric_limits<To>::min() : 0;
  } else {
    return static_cast<To>(value);
  }
}

/// A number of any kind, kept exactly.
class Scalar {
 public:
  Scalar(bool value) : dtype_(bool_), integer_(value ? 1 : 0) {}
  Scalar(std::integral auto value) : dtype_(int64), integer_(static_cast<int64_t>(value)) {}
  Scalar(std::floating_point auto value) : dtype_(float64), real_(value) {}

  /// bool, int64 or float64.
  DType dtype() const { return dtype_; }
  /// The dtype of a tensor made from this number alone: bool, int64 or float32.
  DType default_dtype() const { return dtype_ == float64 ? float32 : dtype_; }

  template <class T>
  T to() const {
    return dtype_ == float64 ? convert_element<T>(real_) : convert_element<T>(integer_);
  }

 private:
  DType dtype_;
  int64_t integer_ = 0;
  double real_ = 0;
};

}  // namespace stepgrad
