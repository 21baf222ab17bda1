#include <cmath>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/attention.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/joining.hpp>
#include <stepgrad/core/ops/matmul.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/attention.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {
namespace {

constexpr const char* name = "MultiheadAttention";

Tensor as_offsets(const Tensor& mask) {
  STEPGRAD_CHECK(!is_integer(mask.dtype()), TypeError, "got a mask of {}, expected bool or floats",
                 to_string(mask.dtype()));
  return mask.dtype() == bool_ ? where(mask, -std::numeric_limits<double>::infinity(), 0.0) : mask;
}

/// What both masks add to scores of shape [batch, heads, queries, keys], if anything.
Tensor merge_masks(const Tensor& padding, const Tensor& mask, const Shape& scores) {
  const int64_t batch = scores[0], keys = scores[3];
  Tensor offsets;
  if (mask.defined()) {
    const Shape shared = scores.slice(2, 4), per_head{batch * scores[1], scores[2], keys};
    STEPGRAD_CHECK(mask.shape() == shared || mask.shape() == per_head, ValueError,
                   "got attn_mask of shape {}, expected {} or {}", to_string(mask.shape()),
                   to_string(shared), to_string(per_head));
    offsets = as_offsets(mask.dim() == 2 ? mask : mask.reshape(scores));
  }
  if (!padding.defined()) return offsets;
  const Shape expected{batch, keys};
  STEPGRAD_CHECK(padding.shape() == expected || (batch == 1 && padding.shape() == Shape{keys}),
                 ValueError, "got key_padding_mask of shape {}, expected {}",
                 to_string(padding.shape()), to_string(expected));
  const Tensor padded = as_offsets(padding.reshape({batch, 1, 1, keys}));
  return offsets.defined() ? offsets + padded : padded;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       MultiheadAttentionOptions options)
    : embed_dim(positive(name, "embed_dim", embed_dim)),
      num_heads(positive(name, "num_heads", num_heads)),
      options(options) {
  STEPGRAD_CHECK(embed_dim % num_heads == 0, ValueError,
                 "{}: got embed_dim {}, expected a multiple of num_heads = {}", name, embed_dim,
                 num_heads);
  probability(name, "dropout", options.dropout);
  const Unobserved unobserved;
  const double xavier = std::sqrt(6 / static_cast<double>(4 * embed_dim));
  in_proj_weight = register_parameter("in_proj_weight",
                                      uniform_(empty({3 * embed_dim, embed_dim}), -xavier, xavier));
  in_proj_bias =
      register_parameter("in_proj_bias", options.bias ? zeros({3 * embed_dim}) : Tensor());
  out_proj = register_module("out_proj", Linear(embed_dim, embed_dim, {.bias = options.bias}));
  if (options.bias) out_proj->bias->zero_();
}

/// Queries, keys and values. Self-attention makes all three in one product.
std::vector<Tensor> MultiheadAttention::project(const std::vector<Tensor>& inputs) const {
  const Tensor& query = inputs[0];
  if (inputs.size() == 1 || (inputs[1].id() == query.id() && inputs[2].id() == query.id()))
    return split(linear(query, in_proj_weight, in_proj_bias), embed_dim, -1);
  std::vector<Tensor> projected;
  for (int64_t i = 0; i < 3; ++i) {
    const auto part = [&](const Tensor& all) {
      return all.defined() ? all.narrow(0, i * embed_dim, embed_dim) : all;
    };
    const Tensor bias = part(in_proj_bias);
    projected.push_back(linear(inputs[i], part(in_proj_weight), bias));
  }
  return projected;
}

/// To [batch, heads, time, embed_dim / heads].
Tensor MultiheadAttention::split_heads(const Tensor& x) const {
  const Tensor batch = x.dim() == 2 ? x.unsqueeze(0) : options.batch_first ? x : x.transpose(0, 1);
  return batch.reshape({batch.size(0), batch.size(1), num_heads, embed_dim / num_heads})
      .transpose(1, 2);
}

Tensor MultiheadAttention::join_heads(const Tensor& heads, bool batched) const {
  const bool time_first = batched && !options.batch_first;
  const Tensor joined =
      heads.permute(time_first ? Shape{2, 0, 1, 3} : Shape{0, 2, 1, 3}).flatten(2);
  return batched ? joined : joined.squeeze(0);
}

Tensor MultiheadAttention::attend(const std::vector<Tensor>& inputs, bool is_causal) const {
  STEPGRAD_CHECK(inputs.size() == 1 || (inputs.size() >= 3 && inputs.size() <= 5), ValueError,
                 "got {} inputs, expected x, or query, key, value and up to two masks",
                 inputs.size());
  const int rank = inputs[0].dim();
  for (size_t i = 0; i < inputs.size() && i < 3; ++i) {
    STEPGRAD_CHECK(
        (rank == 2 || rank == 3) && inputs[i].dim() == rank && inputs[i].size(-1) == embed_dim,
        ValueError, "got shape {}, expected inputs that all have 2 or 3 axes, the last of size {}",
        to_string(inputs[i].shape()), embed_dim);
  }
  std::vector<Tensor> heads = project(inputs);
  for (Tensor& part : heads) part = split_heads(part);
  const Tensor &query = heads[0], &key = heads[1], &value = heads[2];
  STEPGRAD_CHECK(query.size(0) == key.size(0) && key.shape() == value.shape(), ValueError,
                 "got shapes {}, {} and {}, expected one batch size and as many keys as values; "
                 "check batch_first",
                 to_string(inputs[0].shape()), to_string(inputs[1].shape()),
                 to_string(inputs[2].shape()));
  const auto input = [&](size_t i) { return i < inputs.size() ? inputs[i] : Tensor(); };
  const Tensor mask =
      merge_masks(input(3), input(4), {query.size(0), num_heads, query.size(2), key.size(2)});
  const Tensor attended =
      scaled_dot_product_attention(query, key, value,
                                   {.attn_mask = mask,
                                    .dropout_p = is_training() ? options.dropout : 0,
                                    .is_causal = is_causal});
  return out_proj(join_heads(attended, rank == 3));
}

std::string MultiheadAttention::extra_repr() const {
  return fmt::format("{}, {}, batch_first={}, is_causal={}", embed_dim, num_heads,
                     python_bool(options.batch_first), python_bool(options.is_causal));
}

}  // namespace stepgrad::nn
