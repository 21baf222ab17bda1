#pragma once

#include <stepgrad/core/ops/reduction.hpp>

// Ops that put tensors together, take them apart, or move whole slices.
namespace stepgrad {

/// Along an existing axis, in the memory order of the largest tensor. Dtypes are promoted.
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
/// Along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

/// Views of `size` slices each; the last may have fewer.
std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim = 0);
std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<int64_t>& sizes,
                                     int64_t dim = 0);
/// At most `chunks` views of equal size; the last may be smaller.
std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim = 0);

/// `amounts` holds (before, after) pairs, for the last axis first; a negative amount crops.
/// `mode` is "constant", "reflect", "replicate" or "circular".
Tensor pad(const Tensor& x, const Shape& amounts, std::string_view mode = "constant",
           Scalar value = 0);

/// Slices that move past the end come back at the start. Without `dims`, `x` rolls as if flat.
Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims = {});
Tensor flip(const Tensor& x, const Dims& dims);

}  // namespace stepgrad
