#pragma once

#include <stepgrad/core/ops/convolution.hpp>
#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

struct ConvLayerOptions {
  Sizes stride = 1;
  Sizes padding = 0;
  Sizes output_padding = 0;  ///< For transposed convolutions only.
  Sizes dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// A convolution layer with any number of spatial axes.
struct ConvNd : Module {
  ConvNd(int axes, bool transposed, int64_t in_channels, int64_t out_channels,
         const Sizes& kernel_size, const ConvLayerOptions& options = {});
  std::string type_name() const override;
  std::string extra_repr() const override;

  bool transposed;
  int64_t in_channels, out_channels;
  Shape kernel_size;
  ConvOptions options;  ///< With one number for each axis.
  /// [out_channels, in_channels / groups, ...], or [in_channels, out_channels / groups, ...] if
  /// transposed.
  Parameter weight;
  Parameter bias;

 protected:
  Tensor forward(const Tensor& x) override;
};

template <int axes, bool is_transposed>
struct Conv : ConvNd {
  Conv(int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
       const ConvLayerOptions& options = {})
      : ConvNd(axes, is_transposed, in_channels, out_channels, kernel_size, options) {}
};

using Conv1d = Conv<1, false>;
using Conv2d = Conv<2, false>;
using Conv3d = Conv<3, false>;
using ConvTranspose1d = Conv<1, true>;
using ConvTranspose2d = Conv<2, true>;
using ConvTranspose3d = Conv<3, true>;

}  // namespace stepgrad::nn
