#pragma once

#include "command/progress_bar.hpp"

namespace demo {

/// Prints a line for each epoch and, on a terminal, a bar with the time left.
class Progress {
 public:
  Progress(int64_t epochs, int64_t steps_per_epoch);

  void step(double loss);
  double seconds() const { return clock_.seconds(); }

 private:
  int64_t epochs_, steps_per_epoch_, steps_ = 0;
  double epoch_loss_ = 0;
  command::Stopwatch clock_;
  command::ProgressBar bar_;
};

}  // namespace demo
