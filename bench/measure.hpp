#pragma once

#include <cstdint>
#include <stepgrad/core/support/function_ref.hpp>
#include <string>

namespace bench {

struct Options {
  std::string workload;
  std::string mode = "w8a8";
  int threads = 2;
  double seconds = 2;
  int batch = 0;  ///< By default the workload's own in training, and 1 in inference.
  int steps = 10;
  bool json = false;
};

struct Timing {
  double median_seconds;
  size_t runs;
};

/// Warms up, and then times single calls of `body` for about `seconds`.
Timing time_calls(double seconds, stepgrad::FunctionRef<void()> body);

/// Of one step: clear the gradients, forward, cross-entropy, backward, Adam.
Timing time_training(const Options& options);

/// In bytes.
struct MemoryUse {
  int64_t kept;              ///< What the forward pass leaves allocated for the backward pass.
  int64_t early_peak, peak;  ///< Of the process: after the first hundredth of the steps, and all.
};
MemoryUse measure_memory(const Options& options);

/// One call of the converted `w8a8` model.
Timing time_inference(const Options& options);

}  // namespace bench
