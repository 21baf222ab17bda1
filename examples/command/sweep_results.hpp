#pragma once

#include "command/flags.hpp"

namespace command {

/// Prints a table of the runs' means over their seeds. In `folder` it writes sweep.csv, with a row
/// for each run, and sweep.svg. `runs` are the folders of finished runs.
void summarize_sweep(const std::string& folder, const Words& runs);

}  // namespace command
