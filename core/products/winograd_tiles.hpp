#pragma once

#include <stepgrad/core/products/geometry.hpp>
#include <stepgrad/core/support/parallel.hpp>

// Winograd's F(2x2, 3x3) (Lavin and Gray 2016) gives each 2x2 tile of a 3x3 convolution's output
// from 16 products for each pair of channels, in place of 36. It is an identity, not an
// approximation: in integers the result is the same, and in floats it differs only in rounding.
namespace stepgrad {

inline constexpr int64_t winograd_points = 16;

/// Whether the convolution is of that form, with channels enough to repay the transforms.
inline bool suits_winograd(const ConvGeometry& geometry) {
  return geometry.axes() == 2 && geometry.weight.slice(2, 4) == Shape{3, 3} &&
         geometry.groups == 1 && geometry.stride.numel() == 1 && geometry.dilation.numel() == 1 &&
         geometry.input[1] >= 16 && geometry.output[1] >= 16 && geometry.output[2] >= 4 &&
         geometry.output[3] >= 4;
}

/// Walks over the tiles of a batch. A band is one row of tiles of one example.
class WinogradTile {
 public:
  WinogradTile(const ConvGeometry& geometry, int64_t band)
      : geometry_(geometry),
        example_(band / bands_per_example(geometry)),
        y_(band % bands_per_example(geometry) * 2) {}

  static int64_t bands_per_example(const ConvGeometry& geometry) {
    return ceil_div(geometry.output[2], 2);
  }
  static int64_t per_band(const ConvGeometry& geometry) { return ceil_div(geometry.output[3], 2); }

  void advance() {
    if ((x_ += 2) < geometry_.output[3]) return;
    x_ = 0;
    if ((y_ += 2) < geometry_.output[2]) return;
    y_ = 0;
    ++example_;
  }

  /// Where the tile begins in the channels-last output.
  int64_t output_offset() const {
    const Shape& shape = geometry_.output;
    return ((example_ * shape[2] + y_) * shape[3] + x_) * shape[1];
  }

  // Pointers to the tile's pixels, or to `outside` for those beyond the edge. `output` points at
  // the element `origin`.
  template <class T>
  std::array<T*, 16> input_pixels(T* input, T* outside) const {
    const auto margin = [&](int axis) {
      return geometry_.transposed ? 2 - geometry_.padding[axis] : geometry_.padding[axis];
    };
    return pixels<4>(input, 0, outside, geometry_.input, y_ - margin(0), x_ - margin(1));
  }
  template <class T>
  std::array<T*, 4> output_pixels(T* output, int64_t origin, T* outside) const {
    return pixels<2>(output, origin, outside, geometry_.output, y_, x_);
  }

 private:
  template <size_t side, class T>
  std::array<T*, side * side> pixels(T* data, int64_t origin, T* outside, const Shape& shape,
                                     int64_t y, int64_t x) const {
    const auto height = static_cast<uint64_t>(shape[2]);
    const auto width = static_cast<uint64_t>(shape[3]);
    const int64_t channels = shape[1];
    int64_t row = ((example_ * shape[2] + y) * shape[3] + x) * channels - origin;
    std::array<T*, side * side> result;
    for (size_t i = 0; i < side; ++i, row += shape[3] * channels) {
      for (size_t j = 0; j < side; ++j) {
        const bool inside =
            y + i < height && x + j < width;  // Unsigned, so what is negative is large.
        result[i * side + j] = inside ? data + (row + static_cast<int64_t>(j) * channels) : outside;
      }
    }
    return result;
  }

  const ConvGeometry& geometry_;
  int64_t example_, y_, x_ = 0;
};

/// Elements between the transforms of two tiles. The extra ones keep tiles out of each other's
/// cache sets, and let a kernel read a whole vector at the end.
constexpr int64_t winograd_tile_stride(int64_t channels) { return winograd_points * channels + 16; }

}  // namespace stepgrad
