#pragma once

#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/ops/sizes.hpp>

// Random changes to a batch of any dtype, drawn anew for each example along the first axis.
namespace stepgrad::nn {

/// Pads [batch, ..., height, width] with zeros on each side, and cuts out a window of `size`.
Tensor random_crop(const Tensor& images, const Sizes& size, const Sizes& padding = 0,
                   Generator& generator = default_generator());

/// Mirrors the last axis of each example with probability `p`.
Tensor random_horizontal_flip(const Tensor& images, double p = 0.5,
                              Generator& generator = default_generator());

enum class ShiftUnit { fraction, samples, seconds };

struct TimeShiftOptions {
  double min_shift = -0.5, max_shift = 0.5;  ///< Both included. A positive shift delays.
  ShiftUnit unit = ShiftUnit::fraction;
  double sample_rate = 0;  ///< In hertz. Needed for seconds.
  bool rollover = true;    ///< What leaves at one end comes back at the other; else zeros come in.
};

/// Shifts [batch, ..., time] by a whole number of samples, all channels of an example alike.
Tensor random_time_shift(const Tensor& waveforms, const TimeShiftOptions& options = {},
                         Generator& generator = default_generator());

}  // namespace stepgrad::nn
