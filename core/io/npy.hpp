#pragma once

#include <stepgrad/core/tensor/tensor.hpp>
#include <string>

// NumPy's .npy files, versions 1 to 3, in either byte order.
namespace stepgrad {

/// Widens what has no dtype here: float16 to float32, uint16 to int32, uint32 and uint64 to int64.
/// A Fortran-ordered array keeps its memory order.
Tensor read_npy(const std::string& path);

/// Whether the array's elements are strings, which `read_npy` refuses.
bool npy_holds_text(const std::string& path);
/// A vector or a column of strings, as UTF-8.
std::vector<std::string> read_npy_text(const std::string& path);

}  // namespace stepgrad
