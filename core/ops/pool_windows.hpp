#pragma once

#include <stepgrad/core/ops/pooling.hpp>

namespace stepgrad {

/// Which input positions each output position of a pooling covers. Padding is left out.
struct PoolWindows {
  /// Along one axis: `count` inputs from `first`, `step` apart. An average divides by `divisor`.
  struct Window {
    int64_t first, count, step, divisor;
    bool operator==(const Window&) const = default;
  };

  /// `input` holds the spatial sizes alone. Errors name `op`.
  static PoolWindows sliding(std::string_view op, const Shape& input, const Sizes& kernel_size,
                             const PoolOptions& options);
  static PoolWindows adaptive(std::string_view op, const Shape& input, const Sizes& output_size);

  Shape input;
  std::vector<std::vector<Window>> axes;

  Shape output() const;
  /// Whether there is one window, which holds every input and no padding.
  bool covers_all_at_once() const;
  bool operator==(const PoolWindows&) const = default;

  /// The same over all axes at once. Output pixel p covers the input pixels `taps[starts[p]]` up to
  /// `taps[starts[p + 1]]`; pixels are numbered in row-major order.
  struct Table {
    std::vector<int64_t> starts, taps, divisors;
    int64_t most_taps = 1;
  };
  /// A thread keeps its last few, because making one can take longer than using it.
  std::shared_ptr<const Table> table() const;
};

}  // namespace stepgrad
