#include <stepgrad/core/kernels/convert.hpp>
#include <stepgrad/core/kernels/lanes.hpp>
#include <stepgrad/core/simd/bytes.hpp>

namespace stepgrad {
namespace {

using namespace simd;

/// A vector of the elements that lie `step` apart.
template <int step>
STEPGRAD_INLINE Floats fetch(const float* from) {
  if constexpr (step == 0) return Floats(*from);
  if constexpr (step == 1) return load(from);
  if constexpr (step == -1) {
    const Floats before = load(from + 1 - lanes);
    return pick_lanes<lanes - 1, -1>(before, before);
  }
  if constexpr (step == 2) {  // Nothing past the last element is read.
    const Floats late = load(from + lanes - 1);
    return pick_lanes<0, 2>(load(from), pick_lanes<1, 1>(late, late));
  }
}
template <int step>
STEPGRAD_INLINE Floats fetch(const uint8_t* from) {
  return step == 0 ? Floats(*from) : xsimd::to_float(load_bytes(from));
}

STEPGRAD_INLINE void put(float* to, Floats values) { store(to, values); }
STEPGRAD_INLINE void put(bool* to, Floats values) {
  store_bytes(reinterpret_cast<uint8_t*>(to),
              xsimd::to_int(xsimd::select(values == Floats(0), Floats(0), Floats(1))));
}

/// The last vector of a row overlaps the one before it.
template <class To, class From, int step>
void by_vectors(const Transfer job) {
  const int64_t last = job.length - lanes;
  for (int64_t row = 0; row < job.rows; ++row) {
    To* __restrict to = static_cast<To*>(job.to) + row * job.to_row_step;
    const From* __restrict from = static_cast<const From*>(job.from) + row * job.from_row_step;
#pragma GCC unroll 2
    for (int64_t i = 0; i < last; i += lanes) put(to + i, fetch<step>(from + i * step));
    put(to + last, fetch<step>(from + last * step));
  }
}

template <class To, class From>
void convert(const Transfer& job) {
  if (job.to_step == 1 && job.length >= lanes) {
    if (job.from_step == 1) return by_vectors<To, From, 1>(job);
    if (job.from_step == 0) return by_vectors<To, From, 0>(job);
    if constexpr (sizeof(From) == sizeof(float)) {
      if (job.from_step == 2) return by_vectors<To, From, 2>(job);
      if (job.from_step == -1) return by_vectors<To, From, -1>(job);
    }
  }
  const int64_t to_step = job.to_step, from_step = job.from_step, length = job.length;
  for (int64_t row = 0; row < job.rows; ++row) {
    To* to = static_cast<To*>(job.to) + row * job.to_row_step;
    const From* from = static_cast<const From*>(job.from) + row * job.from_row_step;
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; ++i) to[i * to_step] = static_cast<To>(from[i * from_step]);
  }
}

}  // namespace

template <>
const ConvertKernels& kernels_for<ConvertKernels, simd::isa>() {
  static constexpr ConvertKernels family{convert<float, float>, convert<float, uint8_t>,
                                         convert<bool, float>};
  return family;
}

}  // namespace stepgrad
