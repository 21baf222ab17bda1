#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad::quant {

/// Packs integers from 0 to 2^nbits - 1 into bit planes. `nbits` is at most 15, and 0 picks the
/// fewest that fit. The words are uint8, int16, int32 or int64.
///
/// The values, in row-major order, are filled up with zeros to W * G, where W is the bits in a
/// word. The result is [nbits, G], and bit j of word [b, g] is bit b of value j * G + g.
Tensor pack(const Tensor& values, int nbits = 0, DType storage_dtype = int16);

/// The first `length` values, or all W * G, as an int16 vector.
Tensor unpack(const Tensor& packed, std::optional<int64_t> length = {});

}  // namespace stepgrad::quant
