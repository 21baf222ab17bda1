// The library's halves of the layers in stepgrad.nn, and their options.
#include <stepgrad/core/ops/in_place.hpp>
#include <stepgrad/nn.hpp>

#include "module.hpp"

// `member` of a `Class` is the attribute `name`.
#define STEPGRAD_FIELD(Class, name, member, ...)                                \
  def_field<decltype(std::declval<Class>().member) __VA_OPT__(, ) __VA_ARGS__>( \
      name, [](nn::Module& module) -> void* {                                   \
        auto* layer = dynamic_cast<std::add_pointer_t<Class>>(&module);         \
        return layer != nullptr ? &layer->member : nullptr;                     \
      })

namespace stepgrad::python {
namespace {

void bind_products(nb::module_& module) {
  module.def("linear", [](int64_t in, int64_t out, bool bias) {
    return scripted(nn::Linear(in, out, {bias}));
  });
  STEPGRAD_FIELD(nn::Linear, "in_features", in_features);
  STEPGRAD_FIELD(nn::Linear, "out_features", out_features);

  module.def(
      "conv", [](int axes, bool transposed, int64_t in, int64_t out, const Sizes& kernel_size,
                 const Sizes& stride, const Sizes& padding, const Sizes& output_padding,
                 const Sizes& dilation, int64_t groups, bool bias) {
        return scripted(nn::ConvNd(axes, transposed, in, out, kernel_size,
                                   {stride, padding, output_padding, dilation, groups, bias}));
      });
  STEPGRAD_FIELD(nn::ConvNd, "in_channels", in_channels);
  STEPGRAD_FIELD(nn::ConvNd, "out_channels", out_channels);
  STEPGRAD_FIELD(nn::ConvNd, "kernel_size", kernel_size);
  STEPGRAD_FIELD(nn::ConvNd, "stride", options.stride, Shape);
  STEPGRAD_FIELD(nn::ConvNd, "padding", options.padding, Shape);
  STEPGRAD_FIELD(nn::ConvNd, "output_padding", options.output_padding, Shape);
  STEPGRAD_FIELD(nn::ConvNd, "dilation", options.dilation, Shape);
  STEPGRAD_FIELD(nn::ConvNd, "groups", options.groups);

  module.def("embedding", [](int64_t rows, int64_t width, std::optional<int64_t> padding_idx) {
    return scripted(nn::Embedding(rows, width, {padding_idx}));
  });
  STEPGRAD_FIELD(nn::Embedding, "num_embeddings", num_embeddings);
  STEPGRAD_FIELD(nn::Embedding, "embedding_dim", embedding_dim);
  STEPGRAD_FIELD(nn::Embedding, "padding_idx", options.padding_idx);

  module.def("attention",
             [](int64_t width, int64_t heads, double dropout, bool bias, bool batch_first) {
               return scripted(nn::MultiheadAttention(width, heads, {dropout, bias, batch_first}));
             });
  module.def("attend", [](const Held<nn::MultiheadAttention>& layer,
                          const std::vector<Maybe>& inputs, bool is_causal) {
    const Working scope(layer);
    return layer->attend({inputs.begin(), inputs.end()}, is_causal || layer->options.is_causal);
  });
  STEPGRAD_FIELD(nn::MultiheadAttention, "dropout", options.dropout);
  STEPGRAD_FIELD(nn::MultiheadAttention, "batch_first", options.batch_first);
}

void bind_norm_layers(nb::module_& module) {
  using Momentum = std::optional<double>;
  module
      .def("batch_norm",
           [](int axes, int64_t features, double eps, Momentum momentum, bool affine, bool track) {
             return scripted(nn::BatchNormNd(axes, features, {eps, momentum, affine, track}));
           })
      .def("instance_norm",
           [](int axes, int64_t features, double eps, Momentum momentum, bool affine, bool track) {
             const nn::InstanceNormOptions options{eps, momentum, affine, track};
             if (axes == 1) return scripted(nn::InstanceNorm1d(features, options));
             if (axes == 2) return scripted(nn::InstanceNorm2d(features, options));
             return scripted(nn::InstanceNorm3d(features, options));
           })
      .def("reset_running_stats",
           [](const Held<nn::ChannelNorm>& layer) { layer->reset_running_stats(); })
      .def("statistics_frozen",
           [](const Held<nn::ChannelNorm>& layer) { return layer->statistics_frozen(); })
      .def("freeze_batch_norm", working(nn::freeze_batch_norm), "model"_a, "frozen"_a = true,
           "Has every batch norm use its running statistics and leave them, even in training.");
  STEPGRAD_FIELD(nn::ChannelNorm, "num_features", num_features);
  STEPGRAD_FIELD(nn::ChannelNorm, "eps", options.eps);
  STEPGRAD_FIELD(nn::ChannelNorm, "momentum", options.momentum);
  STEPGRAD_FIELD(nn::ChannelNorm, "affine", options.affine);
  STEPGRAD_FIELD(nn::ChannelNorm, "track_running_stats", options.track_running_stats);

  module
      .def("layer_norm",
           [](const Sizes& shape, double eps, bool affine, bool bias) {
             return scripted(nn::LayerNorm(shape, {eps, affine, bias}));
           })
      .def("rms_norm",
           [](const Sizes& shape, std::optional<double> eps, bool affine) {
             return scripted(nn::RMSNorm(shape, {eps, affine}));
           })
      .def("group_norm", [](int64_t groups, int64_t channels, double eps, bool affine) {
        return scripted(nn::GroupNorm(groups, channels, {eps, affine}));
      });
  STEPGRAD_FIELD(nn::LayerNorm, "normalized_shape", normalized_shape);
  STEPGRAD_FIELD(nn::LayerNorm, "eps", options.eps);
  STEPGRAD_FIELD(nn::RMSNorm, "normalized_shape", normalized_shape);
  STEPGRAD_FIELD(nn::RMSNorm, "eps", options.eps);
  STEPGRAD_FIELD(nn::GroupNorm, "num_groups", num_groups);
  STEPGRAD_FIELD(nn::GroupNorm, "num_channels", num_channels);
  STEPGRAD_FIELD(nn::GroupNorm, "eps", options.eps);
}

void bind_pooling(nb::module_& module) {
  module
      .def("pool",
           [](bool is_max, int axes, const Sizes& kernel_size, const Sizes& stride,
              const Sizes& padding, const Sizes& dilation, bool ceil_mode, bool count_include_pad) {
             return scripted(nn::PoolNd(is_max ? Pool::max : Pool::avg, axes, kernel_size,
                                        {stride, padding, dilation, ceil_mode, count_include_pad}));
           })
      .def("adaptive_pool", [](bool is_max, int axes, const Sizes& size) {
        return scripted(nn::AdaptivePoolNd(is_max ? Pool::max : Pool::avg, axes, size));
      });
  STEPGRAD_FIELD(nn::PoolNd, "kernel_size", kernel_size);
  STEPGRAD_FIELD(nn::PoolNd, "stride", options.stride);
  STEPGRAD_FIELD(nn::PoolNd, "padding", options.padding);
  STEPGRAD_FIELD(nn::PoolNd, "dilation", options.dilation);
  STEPGRAD_FIELD(nn::PoolNd, "ceil_mode", options.ceil_mode);
  STEPGRAD_FIELD(nn::PoolNd, "count_include_pad", options.count_include_pad);
  STEPGRAD_FIELD(nn::AdaptivePoolNd, "output_size", output_size);
}

void bind_stateless(nb::module_& module) {
  module.def("relu", [] { return scripted(nn::ReLU()); })
      .def("relu6", [] { return scripted(nn::ReLU6()); })
      .def("sigmoid", [] { return scripted(nn::Sigmoid()); })
      .def("tanh", [] { return scripted(nn::Tanh()); })
      .def("silu", [] { return scripted(nn::SiLU()); })
      .def("gelu", [](const std::string& approximate) { return scripted(nn::GELU(approximate)); })
      .def("leaky_relu", [](double slope) { return scripted(nn::LeakyReLU(slope)); })
      .def("hardtanh", [](double low, double high) { return scripted(nn::Hardtanh(low, high)); })
      .def("softmax", [](int64_t dim) { return scripted(nn::Softmax(dim)); })
      .def("log_softmax", [](int64_t dim) { return scripted(nn::LogSoftmax(dim)); })
      .def("dropout", [](double p) { return scripted(nn::Dropout(p)); })
      .def("flatten", [](int64_t start, int64_t end) { return scripted(nn::Flatten(start, end)); });
  module.def("call_in_place", [](const nb::callable& layer, Self input) {
    const Destination destination(input);
    apply_in_place("inplace=True", destination.tensor, [&](const Tensor& old) {
      return expect<Tensor>(layer(Tensor(old)), "a layer with inplace=True", "a tensor");
    });
    return input;
  });
  STEPGRAD_FIELD(nn::GELU, "approximate", approximate);
  STEPGRAD_FIELD(nn::LeakyReLU, "negative_slope", negative_slope);
  STEPGRAD_FIELD(nn::Hardtanh, "min_val", min_val);
  STEPGRAD_FIELD(nn::Hardtanh, "max_val", max_val);
  STEPGRAD_FIELD(nn::Softmax, "dim", dim);
  STEPGRAD_FIELD(nn::Dropout, "p", p);
  STEPGRAD_FIELD(nn::Flatten, "start_dim", start_dim);
  STEPGRAD_FIELD(nn::Flatten, "end_dim", end_dim);
}

}  // namespace

void bind_layers(nb::module_ module) {
  bind_products(module);
  bind_norm_layers(module);
  bind_pooling(module);
  bind_stateless(module);
}

}  // namespace stepgrad::python
