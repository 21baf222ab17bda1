#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/convolution.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {
namespace {

std::string layer_name(int axes, bool transposed) {
  return fmt::format("Conv{}{}d", transposed ? "Transpose" : "", axes);
}

ConvOptions checked(const ConvLayerOptions& given, int axes, bool transposed) {
  const std::string name = layer_name(axes, transposed);
  const ConvOptions options{given.stride.per_axis(name, "stride", axes, 1),
                            given.padding.per_axis(name, "padding", axes, 0),
                            given.output_padding.per_axis(name, "output_padding", axes, 0),
                            given.dilation.per_axis(name, "dilation", axes, 1),
                            positive(name, "groups", given.groups)};
  STEPGRAD_CHECK(transposed || options.output_padding == Shape::filled(axes, 0), ValueError,
                 "{}: got output_padding, which only a transposed convolution takes", name);
  return options;
}

}  // namespace

ConvNd::ConvNd(int axes, bool transposed, int64_t in_channels, int64_t out_channels,
               const Sizes& kernel_size, const ConvLayerOptions& options)
    : transposed(transposed),
      in_channels(positive(layer_name(axes, transposed), "in_channels", in_channels)),
      out_channels(positive(layer_name(axes, transposed), "out_channels", out_channels)),
      kernel_size(kernel_size.per_axis(layer_name(axes, transposed), "kernel_size", axes, 1)),
      options(checked(options, axes, transposed)) {
  STEPGRAD_CHECK(in_channels % options.groups == 0 && out_channels % options.groups == 0,
                 ValueError,
                 "{}: got {} input and {} output channels, expected multiples of groups = {}",
                 layer_name(axes, transposed), in_channels, out_channels, options.groups);
  Shape shape = this->kernel_size;
  shape.insert(0, (transposed ? out_channels : in_channels) / options.groups);
  const int64_t fan_in = shape.numel();
  shape.insert(0, transposed ? in_channels : out_channels);
  weight = register_parameter("weight", uniform_for_fan_in(shape, fan_in));
  bias = register_parameter("bias",
                            options.bias ? uniform_for_fan_in({out_channels}, fan_in) : Tensor());
}

Tensor ConvNd::forward(const Tensor& x) {
  return convolution(x, weight, bias, options, transposed);
}

std::string ConvNd::type_name() const { return layer_name(kernel_size.size(), transposed); }

std::string ConvNd::extra_repr() const {
  std::string text = fmt::format("{}, {}, kernel_size={}, stride={}", in_channels, out_channels,
                                 python_tuple(kernel_size), python_tuple(options.stride));
  const auto add_unless = [&](int64_t usual, const char* name, const Shape& sizes) {
    if (sizes != Shape::filled(sizes.size(), usual))
      text += fmt::format(", {}={}", name, python_tuple(sizes));
  };
  add_unless(0, "padding", options.padding);
  add_unless(1, "dilation", options.dilation);
  add_unless(0, "output_padding", options.output_padding);
  if (options.groups != 1) text += fmt::format(", groups={}", options.groups);
  return bias->defined() ? text : text + ", bias=False";
}

}  // namespace stepgrad::nn
