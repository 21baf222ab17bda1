#pragma once

#include <stepgrad/core/tensor/dtype.hpp>

namespace stepgrad {

/// Copies `length` elements, converting each. Steps are in elements, and `from_step` may be 0.
using Converter = void (*)(void* to, int64_t to_step, const void* from, int64_t from_step,
                           int64_t length);
Converter converter(DType to, DType from);

}  // namespace stepgrad
