#pragma once

// For kernels whose rows are often short, where part-filled vectors would take most of the time.

#include <stepgrad/core/simd/simd.hpp>
#include <utility>

namespace stepgrad::simd {

/// Calls `body<Floats>(i)` on whole vectors and `body<float>(i)` on each element of the rest.
template <class Body>
STEPGRAD_INLINE void by_vectors_then_floats(int64_t length, Body body) {
  int64_t i = 0;
  for (; i + lanes <= length; i += lanes) body.template operator()<Floats>(i);
  for (; i < length; ++i) body.template operator()<float>(i);
}

template <class V>
STEPGRAD_INLINE V read(const float* from) {
  if constexpr (std::is_same_v<V, float>) {
    return *from;
  } else {
    return load(from);
  }
}
STEPGRAD_INLINE void write(float* to, float value) { *to = value; }
STEPGRAD_INLINE void write(float* to, Floats values) { store(to, values); }

/// Lane i of the result is lane `first + i * step` of `a` followed by `b`.
template <int first, int step>
STEPGRAD_INLINE Floats pick_lanes(Floats a, Floats b) {
  return [&]<int... i>(std::integer_sequence<int, i...>) STEPGRAD_INLINE_LAMBDA {
    return Floats(__builtin_shufflevector(a.data, b.data, (first + i * step)...));
  }
  (std::make_integer_sequence<int, lanes>());
}

}  // namespace stepgrad::simd
