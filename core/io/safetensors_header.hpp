#pragma once

#include <stepgrad/core/io/safetensors.hpp>

// The JSON header of a safetensors file.
namespace stepgrad::safetensors {

/// The format's own limit.
inline constexpr int64_t max_header_bytes = 100'000'000;

struct Entry {
  std::string name, dtype;
  Shape shape;
  Shape offsets;  ///< Of its first byte and the one past its last, from the end of the header.
};

struct Header {
  std::vector<Entry> entries;
  Metadata metadata;
};

/// Checks the syntax, and that no name comes twice.
Header parse_header(std::string_view text);
/// Padded, so that the elements after it are aligned.
std::string format_header(const Header& header);

}  // namespace stepgrad::safetensors
