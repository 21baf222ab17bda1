#pragma once

#include <stepgrad/core/tensor/tensor.hpp>
#include <string>

namespace stepgrad {

struct IdxOptions {
  /// The most that a gzip file may unpack to.
  int64_t max_unpacked_bytes = int64_t{1} << 30;
};

/// Reads an IDX file, the format of MNIST, plain or gzipped. The tensor has the file's shape and
/// element type: uint8, int8, int16, int32, float32 or float64.
Tensor read_idx(const std::string& path, IdxOptions options = {});

}  // namespace stepgrad
