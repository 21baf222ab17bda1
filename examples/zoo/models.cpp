#include "zoo/models.hpp"

// Layers that draw weights are made in statements of their own, the last layer first. As arguments
// of one call, their order, and so what a seed gives each, would be up to the compiler.

namespace stepgrad::zoo {
namespace {

/// A convolution, batch norm and ReLU. The batch norm would cancel a bias.
nn::Sequential conv_block(int axes, int64_t in, int64_t out, const Sizes& kernel_size = 3,
                          nn::ConvLayerOptions options = {.padding = 1}) {
  options.bias = false;
  return nn::sequential(nn::ConvNd(axes, false, in, out, kernel_size, options),
                        nn::BatchNormNd(axes, out), nn::ReLU());
}

/// Averages each channel over the image, and scores the classes.
nn::Sequential classifier(int axes, int64_t channels, int64_t classes) {
  return nn::sequential(nn::AdaptivePoolNd(Pool::avg, axes, 1), nn::Flatten(),
                        nn::Linear(channels, classes));
}

struct ResidualBlock : nn::Module {
  ResidualBlock(int axes, int64_t in, int64_t out, int64_t stride) {
    first =
        register_module("first", conv_block(axes, in, out, 3, {.stride = stride, .padding = 1}));
    conv = register_module("conv",
                           nn::ConvNd(axes, false, out, out, 3, {.padding = 1, .bias = false}));
    norm = register_module("norm", nn::BatchNormNd(axes, out));
    if (in != out)
      skip = register_module("skip", nn::ConvNd(axes, false, in, out, 1, {.stride = stride}));
  }

  Tensor forward(const Tensor& x) override {
    const Tensor change = norm(conv(first(x)));
    return relu(change + (skip ? skip(x) : x));
  }

  nn::Child<nn::Module> first, conv, norm, skip;
};

struct TransformerBlock : nn::Module {
  TransformerBlock(int64_t width, int64_t heads) {
    norm1 = register_module("norm1", nn::LayerNorm(width));
    attention = register_module(
        "attention",
        nn::MultiheadAttention(width, heads, {.batch_first = true, .is_causal = true}));
    norm2 = register_module("norm2", nn::LayerNorm(width));
    nn::Linear narrow(4 * width, width), widen(width, 4 * width);
    feed_forward = register_module("feed_forward",
                                   nn::sequential(std::move(widen), nn::GELU(), std::move(narrow)));
  }

  Tensor forward(const Tensor& x) override {
    const Tensor mixed = x + attention(norm1(x));
    return mixed + feed_forward(norm2(mixed));
  }

  nn::Child<nn::Module> norm1, attention, norm2, feed_forward;
};

nn::Sequential perceptron(const Problem& problem, int64_t hidden1, int64_t hidden2) {
  const int64_t inputs = problem.input.numel();
  if (problem.input.size() > 1)
    return nn::sequential(nn::Flatten(), perceptron({{inputs}, problem.outputs}, hidden1, hidden2));
  nn::Linear head(hidden2, problem.outputs), second(hidden1, hidden2), first(inputs, hidden1);
  return nn::sequential(std::move(first), nn::ReLU(), std::move(second), nn::ReLU(),
                        std::move(head));
}

nn::Sequential on_one_channel(nn::Sequential make(const Problem&), const Problem& flat) {
  return nn::sequential(AsOneChannel(), make({{1, flat.input[0]}, flat.outputs}));
}

/// Max pooling that halves each of `sizes` that is more than 1.
nn::PoolNd halving_pool(Shape& sizes) {
  Shape window;
  for (int64_t& size : sizes) {
    window.push_back(size > 1 ? 2 : 1);
    size /= window.back();
  }
  const bool square = window == Shape::filled(sizes.size(), 2);
  return {Pool::max, sizes.size(), square ? Sizes(2) : Sizes(window)};
}

}  // namespace

nn::Sequential spiral(const Problem& problem) { return perceptron(problem, 32, 32); }

nn::Sequential mlp(const Problem& problem) { return perceptron(problem, 256, 128); }

nn::Sequential cnn(const Problem& problem) {
  const int axes = problem.input.size() - 1;
  if (axes == 0) return on_one_channel(cnn, problem);
  Shape sizes = problem.input.slice(1, axes + 1);
  nn::PoolNd pool1 = halving_pool(sizes), pool2 = halving_pool(sizes);
  nn::Linear head(128, problem.outputs), hidden(64 * sizes.numel(), 128);
  nn::Sequential conv2 = conv_block(axes, 32, 64), conv1 = conv_block(axes, problem.input[0], 32);
  return nn::sequential(std::move(conv1), std::move(pool1), std::move(conv2), std::move(pool2),
                        nn::Flatten(), std::move(hidden), nn::ReLU(), std::move(head));
}

nn::Sequential resnet8(const Problem& problem) {
  const int axes = problem.input.size() - 1;
  if (axes == 0) return on_one_channel(resnet8, problem);
  nn::Sequential head = classifier(axes, 64, problem.outputs);
  ResidualBlock third(axes, 32, 64, 2), second(axes, 16, 32, 2), first(axes, 16, 16, 1);
  nn::Sequential stem = conv_block(axes, problem.input[0], 16);
  return nn::sequential(std::move(stem), std::move(first), std::move(second), std::move(third),
                        std::move(head));
}

nn::Sequential dscnn(const Problem& problem) {
  const int axes = problem.input.size() - 1;
  if (axes == 0) return on_one_channel(dscnn, problem);
  // The first window is long in time. It is 10 by 4 where the other axes are large enough.
  Shape kernel{10}, padding{5};
  for (int axis = 2; axis <= axes; ++axis) {
    kernel.push_back(std::min<int64_t>(4, problem.input[axis] + 2));
    padding.push_back(1);
  }
  auto model = nn::sequential(
      conv_block(axes, problem.input[0], 64, kernel, {.stride = 2, .padding = padding}));
  for (int block = 0; block < 4; ++block) {
    model.append(conv_block(axes, 64, 64, 3, {.padding = 1, .groups = 64}));
    model.append(conv_block(axes, 64, 64, 1, {}));
  }
  model.append(classifier(axes, 64, problem.outputs));
  return model;
}

Gpt::Gpt(int64_t vocabulary_size, int64_t context_size, std::optional<int64_t> outputs)
    : tokens(register_module("tokens", nn::Embedding(vocabulary_size, width))),
      positions(register_module("positions", nn::Embedding(context_size, width))),
      head(register_module("head", nn::Linear(width, outputs.value_or(vocabulary_size)))) {
  for (int64_t block = 0; block < depth; ++block) blocks->append(TransformerBlock(width, heads));
}

Tensor Gpt::forward(const Tensor& x) {
  const Tensor places = positions(arange(x.size(1)));
  return head(norm(blocks(tokens(x) + places)));
}

}  // namespace stepgrad::zoo
