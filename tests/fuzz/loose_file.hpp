#pragma once

// A changed file of ours would get no further than its checksum. So the fuzzer changes a loose form
// of it, from which a sound file is then made. That form is a line for each part, with tabs between
// the fields, then a zero byte, and then the elements of all tensors:
//
//     format    KIND  VERSION
//     metadata  KEY   VALUE
//     tensor    NAME  DTYPE SIZE...
//     deflated  NAME  TEXT             A tensor of bytes that holds the text, compressed.

#include <string>

namespace stepgrad::fuzz {

/// The loose form of a safetensors file.
std::string loosened(const std::string& path);
/// Writes the file that any text stands for, and returns its path.
std::string sealed(const std::string& loose);

}  // namespace stepgrad::fuzz
