#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/convolution.hpp>
#include <stepgrad/core/products/product.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {

Tensor convolution(const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const ConvOptions& options, bool transposed) {
  static constexpr std::array names{"conv1d",           "conv2d",           "conv3d",
                                    "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"};
  const int axes = weight.dim() - 2;
  STEPGRAD_CHECK(axes >= 1 && axes <= 3, ValueError,
                 "convolution: got weight {}, expected 3 to 5 axes", to_string(weight.shape()));
  const char* name = names[axes - 1 + (transposed ? 3 : 0)];
  if (x.dim() == axes + 1) {
    return convolution(x.unsqueeze(0), weight, bias, options, transposed).squeeze(0);
  }
  STEPGRAD_CHECK(x.dim() == axes + 2, ValueError,
                 "{}: got input {}, expected a batch axis, channels and {} spatial axes", name,
                 to_string(x.shape()), axes);
  const ConvGeometry geometry(name, x.shape(), weight.shape(), options, transposed);
  Op op("convolution", {x, weight, bias},
        {{"stride", geometry.stride},
         {"padding", geometry.padding},
         {"output_padding", options.output_padding.per_axis(name, "output_padding", axes, 0)},
         {"dilation", geometry.dilation},
         {"groups", geometry.groups},
         {"transposed", transposed ? 1 : 0}});
  return op.finish(product(name, geometry, x, weight, bias));
}

template <int axes, bool transposed>
Tensor Convolve<axes, transposed>::operator()(const Tensor& x, const Tensor& weight,
                                              const Tensor& bias,
                                              const ConvOptions& options) const {
  STEPGRAD_CHECK(weight.dim() == axes + 2, ValueError, "conv{}{}d: got weight {}, expected {} axes",
                 transposed ? "_transpose" : "", axes, to_string(weight.shape()), axes + 2);
  return convolution(x, weight, bias, options, transposed);
}

template struct Convolve<1, false>;
template struct Convolve<2, false>;
template struct Convolve<3, false>;
template struct Convolve<1, true>;
template struct Convolve<2, true>;
template struct Convolve<3, true>;

}  // namespace stepgrad
