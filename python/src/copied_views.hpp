#pragma once

// Scripts flatten a convolution's result with `view`. That result is channels-last here, so the
// "view" has to be a copy. It reads as a view does, but a write would not reach the other tensor.

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad::python {

/// `x.reshape(shape)`, with a note of it if that made a copy.
Tensor view_or_copy(const Tensor& x, const Shape& shape);

/// Whether the memory of `x` is such a copy or its source, and the other one still exists.
bool has_copied_view(const Tensor& x);
/// Throws if so. Call it before writing to `x`.
void check_no_copied_view(const Tensor& x);

}  // namespace stepgrad::python
