#pragma once

#include <stepgrad/nn/module/module.hpp>
#include <stepgrad/nn/state/archive.hpp>

namespace stepgrad::nn {

/// The parameters and buffers, under PyTorch's names; a tied one under its first name only. The
/// tensors share the model's memory, so clone them to keep their present values.
StateDict state_dict(const Module& model);

struct LoadOptions {
  /// Whether missing and unexpected names are errors. Mismatches always are.
  bool strict = true;
};

/// Copies into the model's own tensors, so ties and optimizers stay valid. If anything does not
/// fit, it changes nothing, and the error lists all of it.
IncompatibleKeys load_state_dict(Module& model, const StateDict& state, LoadOptions options = {});

// The same through a safetensors file, which PyTorch can read and write too.
void save(const Module& model, const std::string& path);
IncompatibleKeys load(Module& model, const std::string& path, LoadOptions options = {});

void list_state(const Module& model, Archive& archive);

}  // namespace stepgrad::nn
