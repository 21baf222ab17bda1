#pragma once

#include "command/request.hpp"

namespace command {

/// Trains or calibrates a model, and fills the run's folder. It does nothing if the run to resume
/// is finished. With `quiet`, it prints only the progress bar.
void carry_out(Request request, bool quiet);

/// As one word for a shell.
std::string shell_word(const std::string& text);

}  // namespace command
