#include <algorithm>
#include <stepgrad/core/fusion/among_zeros.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

namespace stepgrad {

Tensor among_zeros(const Tensor& part, const Shape& shape, const Shape& order, int axis,
                   int64_t start) {
  const Shape strides = dense_strides(shape, order);
  const int64_t row = shape[axis] * strides[axis];
  const int64_t length = part.size(axis) * strides[axis];
  const auto prepare = [=, before = start * strides[axis]]() -> MakeStretch {
    return [=, values = part.data<float>()](float* to, int64_t first, int64_t count,
                                            const float* addend) {
      start_stretch(to, count, addend);
      const float* __restrict from = values + first / row * length;
      for (int64_t i = before; i < count; i += row, from += length) {
        for (int64_t j = 0; j < length; ++j) to[i + j] += from[j];
      }
    };
  };
  return deferred_tensor({shape, strides}, {row, prepare}, {part});
}

}  // namespace stepgrad
