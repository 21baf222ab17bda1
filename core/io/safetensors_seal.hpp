#pragma once

#include <stepgrad/core/io/safetensors_header.hpp>

// The three metadata entries that every file of ours has: its kind, its version and its checksum.
namespace stepgrad::safetensors {

/// The stored bytes of each of a header's entries.
using Contents = std::vector<std::string_view>;

/// Adds them.
void seal(Header& header, const Contents& contents, const FileFormat& format);
/// Verifies them and takes them out. A file from elsewhere has none of the three.
FileFormat unseal(Header& header, const Contents& contents,
                  const std::optional<FileFormat>& expected);

}  // namespace stepgrad::safetensors
