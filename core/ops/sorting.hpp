#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

// Indices are int64. Of equal elements, the earlier comes first.
namespace stepgrad {

/// Unpack it as `auto [values, indices] = sort(x)`.
struct ValuesAndIndices {
  Tensor values, indices;
};

// NaN counts as larger than every number.
Tensor argsort(const Tensor& x, int64_t dim = -1, bool descending = false);
ValuesAndIndices sort(const Tensor& x, int64_t dim = -1, bool descending = false);
/// The `k` largest or smallest, the most extreme first.
ValuesAndIndices topk(const Tensor& x, int64_t k, int64_t dim = -1, bool largest = true);

// NaN wins. Without `dim`, the index is into the flattened tensor.
Tensor argmax(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);
ValuesAndIndices max(const Tensor& x, int64_t dim, bool keepdim = false);
ValuesAndIndices min(const Tensor& x, int64_t dim, bool keepdim = false);

}  // namespace stepgrad
