#pragma once

#include <stepgrad/core/tensor/tensor.hpp>
#include <string>

namespace stepgrad {

/// Reads an IDX file, the format of MNIST, plain or gzipped. The tensor has the file's shape and
/// element type: uint8, int8, int16, int32, float32 or float64.
/// Beyond 64 MiB, a gzip file may unpack to 32 times its size at most.
Tensor read_idx(const std::string& path);

}  // namespace stepgrad
