#include <algorithm>
#include <cmath>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/tensor/convert.hpp>
#include <stepgrad/core/tensor/scalar.hpp>

namespace stepgrad {
namespace {

template <class To, class From>
void convert_adjacent(To* __restrict to, const From* __restrict from, int64_t length) {
  if constexpr (std::is_same_v<From, float> && is_integer(dtype_of<To>())) {
    // The compiler vectorizes the way through int32, which nearly all values fit.
    int fits = 1;
    for (int64_t i = 0; i < length; ++i) fits &= static_cast<int>(std::abs(from[i]) < 0x1p31F);
    for (int64_t i = 0; fits != 0 && i < length; ++i) to[i] = To(static_cast<int32_t>(from[i]));
    if (fits != 0) return;
  }
  for (int64_t i = 0; i < length; ++i) to[i] = convert_element<To>(from[i]);
}

template <class To, class From>
void convert(const Transfer& job) {
  // The compiler vectorizes reads of bytes, but not of bools.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  const int64_t to_step = job.to_step, from_step = job.from_step, length = job.length;
  for (int64_t row = 0; row < job.rows; ++row) {
    To* to = static_cast<To*>(job.to) + row * job.to_row_step;
    const Stored* from = static_cast<const Stored*>(job.from) + row * job.from_row_step;
    if (to_step == 1 && from_step == 1) {
      convert_adjacent(to, from, length);
    } else if (to_step == 1 && from_step == 0) {
      std::fill_n(to, length, convert_element<To>(*from));
    } else {
      for (int64_t i = 0; i < length; ++i)
        to[i * to_step] = convert_element<To>(from[i * from_step]);
    }
  }
}

}  // namespace

Converter converter(DType to, DType from) {
  if (to == float32 && from == float32) return kernels<ConvertKernels>().float_from_float;
  if (to == float32 && from <= uint8) return kernels<ConvertKernels>().float_from_byte;
  if (to == bool_ && from == float32) return kernels<ConvertKernels>().bool_from_float;
  return visit_dtype(to, [&]<class To>() {
    return visit_dtype(from, []<class From>() -> Converter { return convert<To, From>; });
  });
}

void transfer(Converter convert, Transfer job) {
  if (job.length <= 4 && job.rows > job.length) {
    std::swap(job.length, job.rows);
    std::swap(job.to_step, job.to_row_step);
    std::swap(job.from_step, job.from_row_step);
  }
  convert(job);
}

}  // namespace stepgrad
