#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

// Ops that look elements up. Indices are of any integer dtype, from 0 up to the axis's size.
namespace stepgrad {

/// For dim = 1: result[i][j][k] = x[i][index[i][j][k]][k].
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
/// The slices along `dim` that `index`, a vector, names.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
/// A row of `weight` [rows, width] for each index. Row `padding_idx` gets no gradient.
Tensor embedding(const Tensor& indices, const Tensor& weight,
                 std::optional<int64_t> padding_idx = {});
/// int64, with a new last axis. With -1 classes, the largest index decides.
Tensor one_hot(const Tensor& indices, int64_t num_classes = -1);

}  // namespace stepgrad
