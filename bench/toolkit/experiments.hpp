#pragma once

#include <cstdint>
#include <string>

namespace bench {

struct ToolkitOptions {
  std::string weights;  ///< A float state of the zoo's cnn.
  std::string data = "/usr/share/datasets/fashion-mnist";
  bool validation = false;
  int bits = 2;
  int64_t steps = 1000;
  double lr = 0.03, penalty = 10;
  double seconds = 0.5;
};

/// One JSON object with the median milliseconds of each job that toolkit_peers.py also times.
void print_speeds(const ToolkitOptions& options);
/// Accuracy in float, with nearest rounding, and with AdaRound.
void compare_roundings(const ToolkitOptions& options);
/// The 8-bit output error of models with badly scaled channels, without and with equalization.
void compare_equalization();

}  // namespace bench
