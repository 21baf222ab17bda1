#pragma once

#include <cstdint>
#include <string>

namespace shakespeare {

struct Options {
  std::string data, out;
  int steps = 2000;
  int weight_bits = 4, activation_bits = 4;
  int sample_length = 400;
  uint64_t seed = 0;
};

/// Ends the program after `--help` or a mistake.
Options parse_options(int argc, char** argv);

}  // namespace shakespeare
