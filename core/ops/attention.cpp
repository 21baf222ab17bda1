#include <cmath>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/attention.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/matmul.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/softmax.hpp>
#include <stepgrad/core/ops/triangular.hpp>
#include <stepgrad/core/products/attention_heads.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/codes.hpp>

namespace stepgrad {
namespace {

constexpr const char* name = "scaled_dot_product_attention";
constexpr double forbidden = -std::numeric_limits<double>::infinity();

bool has_fused_form(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options) {
  const auto fits = [&](const Tensor& x) {
    return x.dtype() == float32 && x.numel() > 0 &&
           x.shape().slice(0, x.dim() - 2) == query.shape().slice(0, query.dim() - 2);
  };
  return is_fusion_enabled() && !options.attn_mask.defined() && options.dropout_p == 0 &&
         fits(query) && fits(key) && fits(value);
}

/// What the masks add to the scores, if anything.
Tensor score_offsets(const Tensor& scores, const AttentionOptions& options) {
  Tensor offsets = options.attn_mask;
  if (offsets.defined()) {
    STEPGRAD_CHECK(!is_integer(offsets.dtype()), TypeError,
                   "{}: got a mask of {}, expected bool or floats", name,
                   to_string(offsets.dtype()));
    STEPGRAD_CHECK(broadcast_shapes(name, offsets.shape(), scores.shape()) == scores.shape(),
                   ValueError, "{}: got a mask of shape {}, expected one that broadcasts to {}",
                   name, to_string(offsets.shape()), to_string(scores.shape()));
    if (offsets.dtype() == bool_) offsets = where(offsets, 0.0, forbidden);
    offsets = offsets.to(scores.dtype());
  }
  if (!options.is_causal) return offsets;
  const Tensor future =
      triu(full({scores.size(-2), scores.size(-1)}, forbidden, scores.dtype()), 1);
  return offsets.defined() ? offsets + future : future;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  STEPGRAD_CHECK(query.dim() >= 2 && key.dim() >= 2 && value.dim() >= 2 &&
                     query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2),
                 ValueError,
                 "{}: got shapes {}, {} and {}, expected [..., L, E], [..., S, E] and [..., S, V]",
                 name, to_string(query.shape()), to_string(key.shape()), to_string(value.shape()));
  const double p = options.dropout_p;
  STEPGRAD_CHECK(p >= 0 && p <= 1, ValueError, "{}: got dropout_p = {}, expected 0 to 1", name, p);
  const double scale = options.scale.value_or(1 / std::sqrt(std::max<int64_t>(query.size(-1), 1)));
  Op op(name, {query, key, value, options.attn_mask},
        {{"dropout_p", p}, {"is_causal", int64_t{options.is_causal}}, {"scale", scale}});

  if (has_fused_form(query, key, value, options))
    return op.finish(attend(query, key, value, static_cast<float>(scale), options.is_causal));

  const Tensor keys = key.transpose(-2, -1);
  const Tensor scores = matmul(query * scale, keys);
  Tensor offsets = score_offsets(scores, options);
  Tensor blind;  // Queries with every key masked, whose softmax would be NaN.
  if (options.attn_mask.defined()) {
    blind = all(offsets == forbidden, -1, true);
    offsets = where(blind, 0, offsets);
  }
  Tensor weights = softmax(offsets.defined() ? scores + offsets : scores, -1);
  if (p > 0) weights = where(rand_like(weights) >= p, weights * (p < 1 ? 1 / (1 - p) : 0), 0);
  Tensor result = matmul(weights, value);
  return op.finish(blind.defined() ? where(blind, 0, result) : std::move(result));
}

}  // namespace stepgrad
