#include <algorithm>
#include <array>
#include <limits>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/dtype.hpp>

namespace stepgrad {

const char* to_string(DType dtype) {
  static constexpr std::array names{"bool",  "uint8", "int8",    "int16",
                                    "int32", "int64", "float32", "float64"};
  return names.at(static_cast<size_t>(dtype));
}

DType promote_types(DType a, DType b) {
  if (std::min(a, b) == uint8 && std::max(a, b) == int8) return int16;
  return std::max(a, b);
}

IntegerInfo iinfo(DType dtype) {
  STEPGRAD_CHECK(is_integer(dtype), TypeError,
                 "iinfo: got {}, expected an integer dtype; use finfo for floats",
                 to_string(dtype));
  const int bits = static_cast<int>(8 * element_size(dtype));
  if (dtype == uint8) return {bits, 0, 255};
  const int64_t max = std::numeric_limits<int64_t>::max() >> (64 - bits);
  return {bits, -max - 1, max};
}

FloatInfo finfo(DType dtype) {
  STEPGRAD_CHECK(is_floating_point(dtype), TypeError,
                 "finfo: got {}, expected a float dtype; use iinfo for integers", to_string(dtype));
  return visit_floating(dtype, []<class T>() {
    using Limits = std::numeric_limits<T>;
    return FloatInfo{8 * sizeof(T), Limits::lowest(), Limits::max(), Limits::epsilon(),
                     Limits::min()};
  });
}

}  // namespace stepgrad
