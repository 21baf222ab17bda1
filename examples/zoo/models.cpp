#include "zoo/models.hpp"

namespace stepgrad::zoo {
namespace {

/// A convolution, batch norm and ReLU. The batch norm would cancel a bias.
nn::Sequential conv_block(int64_t in, int64_t out, const Sizes& kernel_size = 3,
                          nn::ConvLayerOptions options = {.padding = 1}) {
  options.bias = false;
  return nn::sequential(nn::Conv2d(in, out, kernel_size, options), nn::BatchNorm2d(out),
                        nn::ReLU());
}

/// Averages each channel over the image, and scores the classes.
nn::Sequential classifier(int64_t channels, int64_t classes) {
  return nn::sequential(nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(channels, classes));
}

struct ResidualBlock : nn::Module {
  ResidualBlock(int64_t in, int64_t out, int64_t stride) {
    first = register_module("first", conv_block(in, out, 3, {.stride = stride, .padding = 1}));
    conv = register_module("conv", nn::Conv2d(out, out, 3, {.padding = 1, .bias = false}));
    norm = register_module("norm", nn::BatchNorm2d(out));
    if (in != out) skip = register_module("skip", nn::Conv2d(in, out, 1, {.stride = stride}));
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
    feed_forward = register_module(
        "feed_forward",
        nn::sequential(nn::Linear(width, 4 * width), nn::GELU(), nn::Linear(4 * width, width)));
  }

  Tensor forward(const Tensor& x) override {
    const Tensor mixed = x + attention(norm1(x));
    return mixed + feed_forward(norm2(mixed));
  }

  nn::Child<nn::Module> norm1, attention, norm2, feed_forward;
};

nn::Sequential perceptron(int64_t inputs, int64_t hidden1, int64_t hidden2, int64_t classes) {
  return nn::sequential(nn::Linear(inputs, hidden1), nn::ReLU(), nn::Linear(hidden1, hidden2),
                        nn::ReLU(), nn::Linear(hidden2, classes));
}

}  // namespace

nn::Sequential spiral() { return perceptron(2, 32, 32, 3); }

nn::Sequential mlp() { return perceptron(784, 256, 128, 10); }

nn::Sequential cnn() {
  return nn::sequential(conv_block(1, 32), nn::MaxPool2d(2), conv_block(32, 64), nn::MaxPool2d(2),
                        nn::Flatten(), nn::Linear(3136, 128), nn::ReLU(), nn::Linear(128, 10));
}

nn::Sequential resnet8() {
  return nn::sequential(conv_block(3, 16), ResidualBlock(16, 16, 1), ResidualBlock(16, 32, 2),
                        ResidualBlock(32, 64, 2), classifier(64, 10));
}

nn::Sequential dscnn() {
  auto model = nn::sequential(conv_block(1, 64, {10, 4}, {.stride = 2, .padding = {5, 1}}));
  for (int block = 0; block < 4; ++block) {
    model.append(conv_block(64, 64, 3, {.padding = 1, .groups = 64}));
    model.append(conv_block(64, 64, 1, {}));
  }
  model.append(classifier(64, 12));
  return model;
}

Gpt::Gpt(int64_t vocabulary_size)
    : tokens(register_module("tokens", nn::Embedding(vocabulary_size, width))),
      head(register_module("head", nn::Linear(width, vocabulary_size))) {
  for (int64_t block = 0; block < depth; ++block) blocks->append(TransformerBlock(width, heads));
}

Tensor Gpt::forward(const Tensor& x) {
  return head(norm(blocks(tokens(x) + positions(arange(x.size(1))))));
}

}  // namespace stepgrad::zoo
