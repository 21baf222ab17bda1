#pragma once

#include <stepgrad/core/products/geometry.hpp>

// A transposed convolution to a few channels, such as an image's gradient, would leave most lanes
// of a vector empty. So the taps become the columns, and each pixel's are then added into place.
namespace stepgrad {

inline bool suits_scattering(const ConvGeometry& geometry) {
  return geometry.transposed && geometry.axes() > 0 && geometry.groups == 1 &&
         geometry.output[1] <= 3 && geometry.input[1] >= 8;
}

class ScatterConvolution {
 public:
  ScatterConvolution(const ConvGeometry& geometry, const Tensor& weight);
  /// Both are channels-last. `bias` may be null.
  void run(const float* input, int64_t examples, const float* bias, float* output) const;

 private:
  int64_t in_, out_, padded_size_;
  std::vector<int64_t> pixels_, taps_;  ///< In a padded output.
  std::vector<int64_t> kept_;           ///< Its elements that are not padding.
  int64_t columns_;                     ///< The taps, and zeros up to a whole vector.
  std::vector<float> weights_;
};

}  // namespace stepgrad
