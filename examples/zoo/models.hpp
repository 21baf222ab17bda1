#pragma once

#include <stepgrad/nn.hpp>

/// Reference models, written as any user would write them.
namespace stepgrad::zoo {

/// Points in the plane, [batch, 2], to 3 classes.
nn::Sequential spiral();
/// Flat images, [batch, 784], to 10 classes.
nn::Sequential mlp();
/// Gray images, [batch, 1, 28, 28], to 10 classes.
nn::Sequential cnn();
/// Color images, [batch, 3, 32, 32], to 10 classes, through three residual blocks.
nn::Sequential resnet8();
/// Spectrograms, [batch, 1, 49, 10], to 12 keywords, through depthwise separable convolutions.
nn::Sequential dscnn();

/// Tokens, [batch, time], to scores for each next token, [batch, time, vocabulary].
struct Gpt : nn::Module {
  static constexpr int64_t vocabulary = 96, context = 64, width = 128, heads = 4, depth = 4;

  explicit Gpt(int64_t vocabulary_size = vocabulary);
  Tensor forward(const Tensor& x) override;

  nn::Child<nn::Embedding> tokens;
  nn::Child<nn::Embedding> positions = register_module("positions", nn::Embedding(context, width));
  nn::Child<nn::Sequential> blocks = register_module("blocks", nn::Sequential());
  nn::Child<nn::LayerNorm> norm = register_module("norm", nn::LayerNorm(width));
  nn::Child<nn::Linear> head;
};

}  // namespace stepgrad::zoo
