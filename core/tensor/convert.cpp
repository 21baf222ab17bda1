#include <algorithm>
#include <stepgrad/core/tensor/convert.hpp>
#include <stepgrad/core/tensor/scalar.hpp>

namespace stepgrad {
namespace {

template <class To, class From>
void convert(void* destination, int64_t to_step, const void* source, int64_t from_step,
             int64_t length) {
  To* __restrict to = static_cast<To*>(destination);
  // The compiler vectorizes reads of bytes, but not of bools.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  const Stored* __restrict from = static_cast<const Stored*>(source);
  if (to_step == 1 && from_step == 1) {
    for (int64_t i = 0; i < length; ++i) to[i] = convert_element<To>(from[i]);
  } else if (to_step == 1 && from_step == 0) {
    std::fill_n(to, length, convert_element<To>(*from));
  } else {
    for (int64_t i = 0; i < length; ++i) to[i * to_step] = convert_element<To>(from[i * from_step]);
  }
}

}  // namespace

Converter converter(DType to, DType from) {
  return visit_dtype(to, [&]<class To>() {
    return visit_dtype(from, []<class From>() -> Converter { return convert<To, From>; });
  });
}

}  // namespace stepgrad
