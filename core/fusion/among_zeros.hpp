#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// The gradient of a slice: zeros of that shape, with `part` from `start` along `axis`. It is
/// deferred, so adding it to another gradient touches only the part. Both are dense in `order`,
/// float32 and not empty.
Tensor among_zeros(const Tensor& part, const Shape& shape, const Shape& order, int axis,
                   int64_t start);

}  // namespace stepgrad
