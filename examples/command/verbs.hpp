#pragma once

#include "command/flags.hpp"

// One function for each thing that the program does. They throw on failure.
namespace command {

void train(const Invocation& invocation);
void quantize(const Invocation& invocation);
void sweep(const Invocation& invocation);
void eval(const Invocation& invocation);
void predict(const Invocation& invocation);
void inspect(const Invocation& invocation);
void export_model(const Invocation& invocation);
void list_methods(const Invocation& invocation);

/// The argument that names a finished run.
inline Flag run_argument(std::string& run) {
  return {.name = "run",
          .value = &run,
          .help = "A run's folder, or its model.safetensors",
          .positional = true,
          .is_path = true,
          .required = true};
}

}  // namespace command
