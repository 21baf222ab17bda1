#pragma once

#include <stepgrad/core/io/safetensors.hpp>
#include <stepgrad/nn/state/archive.hpp>

namespace stepgrad::nn {

void save_state_file(const std::string& path, const FileFormat& format, Archive::Visit list_parts);
IncompatibleKeys load_state_file(const std::string& path, const FileFormat& format,
                                 Archive::Visit list_parts, bool strict = true);

}  // namespace stepgrad::nn
