#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

struct AttentionOptions {
  /// Broadcasts to [..., L, S]. Bool: true where a query may look. Floats: added to the scores.
  Tensor attn_mask{};
  double dropout_p = 0;           ///< Applied whenever it is above 0: pass 0 in evaluation.
  bool is_causal = false;         ///< Query i sees only keys 0 to i.
  std::optional<double> scale{};  ///< 1 / sqrt(E) by default.
};

/// softmax(query key^T * scale + mask) value, for query [..., L, E], key [..., S, E] and value
/// [..., S, V]. A query that may look nowhere gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace stepgrad
