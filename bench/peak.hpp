#pragma once

#include <optional>

namespace bench {

/// Operations per second, where a multiply-add is two, with all threads working on registers.
struct Peak {
  double float32, int8;
};

/// For the instruction set in use. The baseline has none.
std::optional<Peak> measure_peak(double seconds);

}  // namespace bench
