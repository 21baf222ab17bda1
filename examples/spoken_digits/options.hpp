#pragma once

#include <cstdint>
#include <string>

namespace spoken_digits {

struct Options {
  std::string data, out;
  int epochs = 20;
  uint64_t seed = 0;
  bool validation = false;
};

/// Ends the program after `--help` or a mistake.
Options parse_options(int argc, char** argv);

}  // namespace spoken_digits
