#pragma once

#include <stepgrad/core/ops/pooling.hpp>

namespace stepgrad {

/// Which input positions each output position of a pooling covers. Padding is left out.
struct PoolWindows {
  /// Along one axis: `count` inputs from `first`, `step` apart. An average divides by `divisor`.
  struct Window {
    int64_t first, count, step, divisor;
  };

  /// `input` holds the spatial sizes alone. Errors name `op`.
  static PoolWindows sliding(std::string_view op, const Shape& input, const Sizes& kernel_size,
                             const PoolOptions& options);
  static PoolWindows adaptive(std::string_view op, const Shape& input, const Sizes& output_size);

  Shape input;
  std::vector<std::vector<Window>> axes;

  Shape output() const;

  /// The same over all axes at once. Output pixel p covers the input pixels `taps[starts[p]]` up to
  /// `taps[starts[p + 1]]`; pixels are numbered in row-major order.
  struct Table {
    std::vector<int64_t> starts, taps, divisors;
  };
  Table table() const;
};

}  // namespace stepgrad
