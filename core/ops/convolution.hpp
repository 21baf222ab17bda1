#pragma once

#include <stepgrad/core/ops/sizes.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

struct ConvOptions {
  Sizes stride = 1;
  Sizes padding = 0;
  Sizes output_padding = 0;  ///< For transposed convolutions only.
  Sizes dilation = 1;
  int64_t groups = 1;
};

/// A convolution over as many spatial axes as `weight` has, up to 3. `x` is [batch, in, ...] or
/// [in, ...]; `weight` is [out, in / groups, ...], or [in, out / groups, ...] if transposed. The
/// result is channels-last in memory. With coded operands it runs on the int8 kernel.
Tensor convolution(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                   const ConvOptions& options = {}, bool transposed = false);

/// The same under PyTorch's names, which also check the number of axes.
template <int axes, bool transposed>
struct Convolve {
  Tensor operator()(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                    const ConvOptions& options = {}) const;
};
inline constexpr Convolve<1, false> conv1d;
inline constexpr Convolve<2, false> conv2d;
inline constexpr Convolve<3, false> conv3d;
inline constexpr Convolve<1, true> conv_transpose1d;
inline constexpr Convolve<2, true> conv_transpose2d;
inline constexpr Convolve<3, true> conv_transpose3d;

}  // namespace stepgrad
