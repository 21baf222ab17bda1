#include <algorithm>
#include <stepgrad/core.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/per_channel.hpp>
#include <stepgrad/nn/layers/convolution.hpp>
#include <stepgrad/nn/layers/linear.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/equalization/equalize.hpp>
#include <stepgrad/quant/equalization/observers.hpp>
#include <stepgrad/quant/equalization/scale_folder.hpp>
#include <stepgrad/quant/graph/recorder.hpp>
#include <stepgrad/quant/graph/roles.hpp>

namespace stepgrad::quant {
namespace {

constexpr double max_ratio_to_median = 1e4;
constexpr const char* buffer_name = "input_scale";

struct Layer {
  nn::Module* module;
  const Graph::Op* op;
  Tensor weight;
  /// The weight as [groups, outputs of a group, inputs of a group, the rest].
  Shape blocks;
  int spatial_axes;
  std::optional<ScaleFolder::Fold> fold{};
  nn::Child<InputEqualizationObserver> observer =
      InputEqualizationObserver({}, {.channel_axis = -2});

  int64_t channels() const { return blocks[0] * blocks[2]; }
};

std::optional<Layer> as_layer(nn::Module& module) {
  if (const auto* linear = dynamic_cast<const nn::Linear*>(&module)) {
    const Shape blocks{1, linear->out_features, linear->in_features, 1};
    return Layer{&module, nullptr, linear->weight.master(), blocks, 0};
  }
  const auto* conv = dynamic_cast<const nn::ConvNd*>(&module);
  if (conv == nullptr) return {};
  const int64_t groups = conv->options.groups;
  const Shape blocks =
      conv->transposed ? Shape{1, 1, conv->in_channels, -1}
                       : Shape{groups, conv->out_channels / groups, conv->in_channels / groups, -1};
  return Layer{&module, nullptr, conv->weight.master(), blocks, conv->kernel_size.size()};
}

/// The layers that can be equalized, in the order they run.
std::vector<Layer> find_layers(nn::Module& model, const Graph& graph) {
  const std::vector<nn::Trainable> parameters = model.parameters();
  const ScaleFolder folder(graph, {parameters.begin(), parameters.end()});
  std::vector<Layer> layers;
  for (const auto& [path, module] : model.named_modules()) {
    std::optional<Layer> layer = as_layer(*module);
    if (!layer || layer->channels() == 1) continue;
    const auto uses = folder.ops_using(layer->weight);
    // A subclass may do more than the product, and another module may read the weight.
    const bool plain =
        std::all_of(graph.ops.begin(), graph.ops.end(), [&, &path = path](const Graph::Op& op) {
          const bool uses_weight = std::find(uses.begin(), uses.end(), &op) != uses.end();
          return uses_weight == (op.path == path && !op.site.starts_with("hook_"));
        });
    if (uses.empty() || !plain) continue;
    layer->op = uses[0];
    const int input = layer->op->inputs[0];
    if (uses.size() == 1)
      layer->fold = folder.find(input, graph.values[input].shape.size() - 1 - layer->spatial_axes);
    layers.push_back(*layer);
  }
  std::sort(layers.begin(), layers.end(),
            [](const Layer& a, const Layer& b) { return a.op < b.op; });
  return layers;
}

void observe_inputs(nn::Module& model, const std::vector<Layer>& layers, const Batches& batches) {
  const nn::EvalScope eval(model);
  Cleanup cleanup;
  for (const Layer& layer : layers) {
    cleanup.add(layer.module->register_forward_pre_hook([&layer](nn::Call& call) {
      const Shape& shape = call.inputs[0].shape();
      const int64_t positions =
          shape.slice(shape.size() - layer.spatial_axes, shape.size()).numel();
      layer.observer->observe(call.inputs[0].reshape({-1, layer.channels(), positions}));
    }));
  }
  batches.for_each("equalize", [&](const Example& inputs) { model.call(inputs); });
}

Tensor choose_scale(const Layer& layer) {
  const Tensor blocks = layer.weight.reshape(layer.blocks);
  const Tensor scale = calculate_equalization_scale(
      layer.observer->channel_range(),
      {amin(blocks, {1, 3}).flatten(), amax(blocks, {1, 3}).flatten()});
  const double median = sort(scale).values[(scale.numel() - 1) / 2].item();
  return clamp(scale, median / max_ratio_to_median, median * max_ratio_to_median);
}

void scale_input_by_hook(const Layer& layer, const Tensor& scale) {
  const Shape shape = per_channel_shape(layer.channels(), layer.spatial_axes);
  for (const auto& [name, buffer] : layer.module->own_buffers()) {
    if (name != buffer_name) continue;
    buffer->copy_(buffer * scale.reshape(shape));  // It was equalized before.
    return;
  }
  const nn::Buffer buffer =
      layer.module->register_buffer(buffer_name, scale.reshape(shape).clone());
  layer.module->register_forward_pre_hook(
      [buffer = buffer](nn::Call& call) { call.inputs[0] = call.inputs[0] * buffer; });
}

Equalized equalize_layer(const Layer& layer) {
  const Tensor scale = choose_scale(layer);
  const Tensor columns = scale.reshape({layer.blocks[0], 1, layer.blocks[2], 1});
  layer.weight.copy_((layer.weight.reshape(layer.blocks) / columns).reshape(layer.weight.shape()));
  if (!layer.fold) {
    scale_input_by_hook(layer, scale);
    return {layer.op->path, scale, {}};
  }
  for (const auto& [tensor, axis] : layer.fold->tensors)
    tensor.copy_(tensor * scale.reshape(only_axis(tensor.shape(), axis)));
  return {layer.op->path, scale, layer.fold->path};
}

}  // namespace

std::vector<Equalized> equalize(nn::Module& model, const Batches& batches,
                                const EqualizeOptions& options) {
  STEPGRAD_CHECK(named_quantizers(model).empty(), Error,
                 "equalize: the model has quantizers, whose grids would no longer fit; equalize "
                 "before quant::prepare");
  const Unobserved unobserved;
  std::optional<Graph> graph;
  batches.for_each("equalize", [&](const Example& inputs) {
    if (!graph) graph = record(model, inputs);
  });
  std::vector<Layer> layers = find_layers(model, *graph);
  STEPGRAD_CHECK(!layers.empty(), ValueError,
                 "equalize: found no Linear or convolution with several input channels and a "
                 "weight of its own");
  if (options.fold_only) std::erase_if(layers, [](const Layer& layer) { return !layer.fold; });
  observe_inputs(model, layers, batches);
  // From the last: folding changes the weight of the layer before, but not that layer's input.
  std::vector<Equalized> results(layers.size());
  std::transform(layers.rbegin(), layers.rend(), results.rbegin(), equalize_layer);
  return results;
}

}  // namespace stepgrad::quant
