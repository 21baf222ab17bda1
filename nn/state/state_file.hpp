#pragma once

#include <stepgrad/nn/state/archive.hpp>

namespace stepgrad::nn {

enum class StateKind { model, checkpoint };

/// Safetensors, with the kind, a version and a checksum in the metadata.
void save_state_file(const std::string& path, StateKind kind, Archive::Visit list_parts);
/// A model's file may also come from elsewhere, with none of those.
IncompatibleKeys load_state_file(const std::string& path, StateKind kind, Archive::Visit list_parts,
                                 bool strict = true);

}  // namespace stepgrad::nn
