#pragma once

// Exchange with NumPy and DLPack. Shared memory lives as long as either side uses it.

#include <stepgrad/core/tensor/tensor.hpp>

#include "interpreter.hpp"

namespace stepgrad::python {

nb::module_ numpy();

/// Shares the memory of an array or a DLPack capsule. It copies where a tensor could not hold that
/// memory: read-only, reversed, misaligned, or of a dtype that has to be widened.
Tensor share(nb::handle array);

/// A new tensor from a tensor, an array, a number or nested lists. Python's floats give float32.
Tensor copy_of(nb::handle data, std::optional<DType> dtype = {});

/// A NumPy array on the memory of `x`.
nb::object to_numpy(const Tensor& x);
/// The same for those who only look, which leaves `x` free to defer its values.
nb::object read_only_array(const Tensor& x);

}  // namespace stepgrad::python
