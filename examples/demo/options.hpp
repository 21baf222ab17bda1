#pragma once

#include <cstdint>
#include <string>

namespace demo {

struct Options {
  std::string data = "/usr/share/datasets/fashion-mnist";
  int epochs = 5;
  int weight_bits = 4;
  int activation_bits = 4;
  uint64_t seed = 0;
  bool validation = false;
  std::string save;
  std::string output = "fashion_mnist.safetensors";
};

/// Ends the program after `--help` or a mistake.
Options parse_options(int argc, char** argv);

}  // namespace demo
