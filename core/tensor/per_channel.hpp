#pragma once

#include <stepgrad/core/tensor/shape.hpp>

namespace stepgrad {

/// `[channels, 1, 1, ...]`, which broadcasts along an axis that has `later_axes` after it.
inline Shape per_channel_shape(int64_t channels, int later_axes) {
  Shape shape = Shape::filled(later_axes + 1, 1);
  shape[0] = channels;
  return shape;
}

}  // namespace stepgrad
