#pragma once

#include <chrono>
#include <cstdint>

namespace demo {

/// Prints a line for each epoch and, on a terminal, a bar with the time left.
class Progress {
 public:
  Progress(int64_t epochs, int64_t steps_per_epoch);

  void step(double loss);
  double seconds() const;

 private:
  void draw_bar() const;

  int64_t epochs_, steps_per_epoch_, steps_ = 0;
  bool on_terminal_;
  double epoch_loss_ = 0, drawn_at_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace demo
