#pragma once

#include <cstdint>

namespace stepgrad {

/// Softmax for a block of queries. Scores are [keys, queries], so each query has a lane of its own
/// and nothing is summed across lanes.
struct AttentionKernels {
  int64_t queries;  ///< In a block.
  /// In place, of `scale * scores`. Query j sees the keys up to `last_key + j`.
  void (*softmax)(float* scores, int64_t keys, float scale, int64_t last_key);
  /// Turns the gradient of the weights into that of the scores.
  void (*softmax_backward)(float* grad, const float* weights, int64_t keys, float scale);
};

}  // namespace stepgrad
