#pragma once

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx{};  ///< A row that starts at zero and gets no gradient.
};

/// Looks up a row of `weight` for each index.
struct Embedding : Module {
  Embedding(int64_t num_embeddings, int64_t embedding_dim, EmbeddingOptions options = {});
  std::string extra_repr() const override;

  int64_t num_embeddings, embedding_dim;
  EmbeddingOptions options;
  Parameter weight;  ///< [num_embeddings, embedding_dim]

 protected:
  Tensor forward(const Tensor& indices) override;
};

}  // namespace stepgrad::nn
