#pragma once

#include <stepgrad/core/io/tensor_map.hpp>
#include <string_view>

// The safetensors format: an 8-byte length, a JSON header of that length, then the raw elements.
namespace stepgrad {

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  TensorMap tensors;
  Metadata metadata{};
};

struct SafetensorsWriteOptions {
  /// Adds a CRC-32 of every name, dtype, shape, element and metadata entry.
  bool checksum = false;
  /// The float32 tensors to store in half precision.
  std::vector<std::string> float16{};
};

struct SafetensorsReadOptions {
  /// A checksum that is there is always verified. This also refuses a file without one.
  bool require_checksum = false;
};

/// The write is atomic.
void save_safetensors(const std::string& path, const TensorFile& file,
                      const SafetensorsWriteOptions& options = {});
/// Widens what has no dtype here: F16 and BF16 to float32, U16 to int32, U32 to int64.
TensorFile load_safetensors(const std::string& path, SafetensorsReadOptions options = {});

// The same in memory.
std::string encode_safetensors(const TensorFile& file, const SafetensorsWriteOptions& options = {});
TensorFile decode_safetensors(std::string_view bytes, SafetensorsReadOptions options = {});

}  // namespace stepgrad
