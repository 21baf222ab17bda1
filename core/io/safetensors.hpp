#pragma once

#include <optional>
#include <stepgrad/core/io/tensor_map.hpp>
#include <string_view>

// The safetensors format: an 8-byte length, a JSON header of that length, then the raw elements.
// Each file that we write also states its kind, its version and a checksum: see docs/formats.md.
namespace stepgrad {

using Metadata = std::map<std::string, std::string>;

/// What a file's tensors mean. The default is also what a file from another library is taken for.
struct FileFormat {
  std::string kind = "tensors";
  int version = 1;
};

struct TensorFile {
  TensorMap tensors;
  Metadata metadata{};
  FileFormat format{};
};

struct SafetensorsWriteOptions {
  /// The float32 tensors to store in half precision.
  std::vector<std::string> float16{};
};

/// The write is atomic.
void save_safetensors(const std::string& path, const TensorFile& file,
                      const SafetensorsWriteOptions& options = {});
/// Refuses a file of ours that was altered, and one that is not in the `expected` format. Widens
/// what has no dtype here: F16 and BF16 to float32, U16 to int32, U32 to int64.
TensorFile load_safetensors(const std::string& path,
                            const std::optional<FileFormat>& expected = {});

// The same in memory.
std::string encode_safetensors(const TensorFile& file, const SafetensorsWriteOptions& options = {});
TensorFile decode_safetensors(std::string_view bytes,
                              const std::optional<FileFormat>& expected = {});

}  // namespace stepgrad
