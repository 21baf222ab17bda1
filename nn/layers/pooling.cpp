#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/pooling.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {
namespace {

std::string layer_name(const char* prefix, Pool kind, int axes) {
  return fmt::format("{}{}Pool{}d", prefix, kind == Pool::max ? "Max" : "Avg", axes);
}

}  // namespace

PoolNd::PoolNd(Pool kind, int axes, const Sizes& kernel_size, const PoolOptions& options)
    : kind(kind), axes(axes), kernel_size(kernel_size), options(options) {
  if (options.stride.empty()) this->options.stride = kernel_size;
  const std::string name = layer_name("", kind, axes);
  kernel_size.per_axis(name, "kernel_size", axes, 1);
  this->options.stride.per_axis(name, "stride", axes, 1);
  options.padding.per_axis(name, "padding", axes, 0);
  options.dilation.per_axis(name, "dilation", axes, 1);
}

std::string PoolNd::type_name() const { return layer_name("", kind, axes); }

std::string PoolNd::extra_repr() const {
  std::string text = fmt::format("kernel_size={}, stride={}, padding={}", python_sizes(kernel_size),
                                 python_sizes(options.stride), python_sizes(options.padding));
  if (kind == Pool::max) text += ", dilation=" + python_sizes(options.dilation);
  if (kind == Pool::max || options.ceil_mode)
    text += fmt::format(", ceil_mode={}", python_bool(options.ceil_mode));
  return options.count_include_pad ? text : text + ", count_include_pad=False";
}

AdaptivePoolNd::AdaptivePoolNd(Pool kind, int axes, const Sizes& output_size)
    : kind(kind), axes(axes), output_size(output_size) {
  output_size.per_axis(layer_name("Adaptive", kind, axes), "output_size", axes, 1);
}

std::string AdaptivePoolNd::type_name() const { return layer_name("Adaptive", kind, axes); }

std::string AdaptivePoolNd::extra_repr() const {
  return "output_size=" + python_sizes(output_size);
}

}  // namespace stepgrad::nn
