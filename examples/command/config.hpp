#pragma once

#include "command/flags.hpp"

// Options in a file: a JSON object whose keys are the flags' names.
namespace command {

/// It throws for a key that is not one of `flags`.
Given read_config(const std::string& path, const Flags& flags);
void write_config(const std::string& path, const Flags& flags);

}  // namespace command
