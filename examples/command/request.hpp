#pragma once

#include "command/options.hpp"
#include "command/run_folder.hpp"

// From what the user gave to the options of one run.
namespace command {

struct Request {
  RunOptions options;
  RunControl control;
};

/// Adds the options of the file that --config names, if it names one.
Given with_config_file(Given given, const Flags& flags);

/// What `given` lacks comes from the run that is resumed, or else, for the data and the model, from
/// the run that it starts from. Paths become absolute. It throws if options contradict each other.
Request make_request(Given given);

/// Throws unless the run in `folder` has these options. Its data may have moved.
void check_same_options(const RunFolder& folder, RunOptions options);

}  // namespace command
