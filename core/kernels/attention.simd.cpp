#include <stepgrad/core/kernels/attention.hpp>
#include <stepgrad/core/kernels/exp.hpp>
#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad {
namespace {

using namespace simd;

constexpr int vectors = 2;
constexpr int64_t queries = int64_t{vectors} * lanes;

/// Calls `body(v, at)` for vector v of each key's row.
template <class Body>
STEPGRAD_INLINE void for_each_key(int64_t keys, Body body) {
  for (int64_t k = 0; k < keys; ++k) {
    STEPGRAD_UNROLL for (int v = 0; v < vectors; ++v) body(v, k * queries + int64_t{v} * lanes);
  }
}

void softmax(float* scores, int64_t keys, float scale, int64_t last_key) {
  const Floats hidden(-__builtin_inff());
  float numbers[queries];
  for (int j = 0; j < queries; ++j) numbers[j] = static_cast<float>(j);
  Floats largest[vectors]{hidden, hidden};
  for_each_key(keys, [&](int v, int64_t at) STEPGRAD_INLINE_LAMBDA {
    Floats score = load(scores + at) * scale;
    if (const int64_t first_query = at / queries - last_key; first_query > 0) {
      const auto unseen =
          load(numbers + int64_t{v} * lanes) < Floats(static_cast<float>(first_query));
      score = xsimd::select(unseen, hidden, score);
    }
    largest[v] = at_least(largest[v], score);
    store(scores + at, score);
  });
  Floats total[vectors]{Floats(0.F), Floats(0.F)};
  for_each_key(keys, [&](int v, int64_t at) STEPGRAD_INLINE_LAMBDA {
    const Floats weight = formulas::exp_nonpositive(load(scores + at) - largest[v]);
    total[v] += weight;
    store(scores + at, weight);
  });
  const Floats share[vectors]{Floats(1.F) / total[0], Floats(1.F) / total[1]};
  for_each_key(keys, [&](int v, int64_t at) STEPGRAD_INLINE_LAMBDA {
    store(scores + at, load(scores + at) * share[v]);
  });
}

void softmax_backward(float* grad, const float* weights, int64_t keys, float scale) {
  Floats mean[vectors]{Floats(0.F), Floats(0.F)};
  for_each_key(keys, [&](int v, int64_t at) STEPGRAD_INLINE_LAMBDA {
    mean[v] += load(grad + at) * load(weights + at);
  });
  for_each_key(keys, [&](int v, int64_t at) STEPGRAD_INLINE_LAMBDA {
    store(grad + at, (load(grad + at) - mean[v]) * load(weights + at) * scale);
  });
}

}  // namespace

template <>
const AttentionKernels& kernels_for<AttentionKernels, simd::isa>() {
  static constexpr AttentionKernels family{queries, softmax, softmax_backward};
  return family;
}

}  // namespace stepgrad
