#pragma once

#include <stepgrad/nn/layers/linear.hpp>

namespace stepgrad::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool batch_first = false;  ///< [batch, time, embed_dim] in place of [time, batch, embed_dim].
  bool is_causal = false;    ///< Each position sees only itself and those before it.
};

/// Call it as `attention(x)` for self-attention, or as
/// `attention(query, key, value, key_padding_mask, attn_mask)`, where the masks may be left out or
/// be `Tensor()`. They are [batch, keys], and [queries, keys] or [batch * heads, queries, keys];
/// true forbids, and floats are added to the scores. It returns the output only.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, MultiheadAttentionOptions options = {});
  std::string extra_repr() const override;
  /// For a derived class's `forward_many`, which may choose `is_causal` for each call.
  Tensor attend(const std::vector<Tensor>& inputs, bool is_causal) const;

  int64_t embed_dim, num_heads;
  MultiheadAttentionOptions options;
  Parameter in_proj_weight;  ///< [3 * embed_dim, embed_dim]: for queries, keys and values.
  Parameter in_proj_bias;
  Child<Linear> out_proj;

 protected:
  Tensor forward_many(const std::vector<Tensor>& inputs) override {
    return attend(inputs, options.is_causal);
  }

 private:
  std::vector<Tensor> project(const std::vector<Tensor>& inputs) const;
  Tensor split_heads(const Tensor& x) const;
  Tensor join_heads(const Tensor& heads, bool batched) const;
};

}  // namespace stepgrad::nn
