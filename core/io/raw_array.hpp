#pragma once

#include <algorithm>
#include <stepgrad/core/tensor/tensor.hpp>

// What the readers of files share.
namespace stepgrad {

/// The bytes that a header's shape stands for. It throws if they cannot be counted in 63 bits.
int64_t claimed_bytes(const Shape& shape, int64_t element_bytes);

/// Changes the byte order of `count` elements of 1, 2, 4 or 8 bytes each.
void swap_bytes(void* elements, int64_t count, int64_t element_bytes);

/// For a large buffer about to be filled: faults on small pages take longer than the reading.
void prefer_huge_pages(void* data, int64_t bytes);

/// The values of unsigned integers that have no dtype, whose bits `raw` holds.
template <class Unsigned, class Wider>
Tensor widen(const Tensor& raw) {
  Tensor result = empty(raw.shape(), dtype_of<Wider>());
  std::copy_n(static_cast<const Unsigned*>(raw.raw_data()), raw.numel(),
              result.mutable_data<Wider>());
  return result;
}

}  // namespace stepgrad
