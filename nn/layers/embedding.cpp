#include <stepgrad/core/ops/indexing.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/embedding.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, EmbeddingOptions options)
    : num_embeddings(positive("Embedding", "num_embeddings", num_embeddings)),
      embedding_dim(positive("Embedding", "embedding_dim", embedding_dim)) {
  const int64_t padding = options.padding_idx.value_or(0);
  STEPGRAD_CHECK(padding >= -num_embeddings && padding < num_embeddings, IndexError,
                 "Embedding: got padding_idx {}, and there are {} rows", padding, num_embeddings);
  const Tensor rows = randn({num_embeddings, embedding_dim});
  if (options.padding_idx) {
    this->options.padding_idx = padding < 0 ? padding + num_embeddings : padding;
    rows[padding].zero_();
  }
  weight = register_parameter("weight", rows);
}

Tensor Embedding::forward(const Tensor& indices) {
  return embedding(indices, weight, options.padding_idx);
}

std::string Embedding::extra_repr() const {
  return fmt::format(
      "{}, {}{}", num_embeddings, embedding_dim,
      options.padding_idx ? fmt::format(", padding_idx={}", *options.padding_idx) : "");
}

}  // namespace stepgrad::nn
