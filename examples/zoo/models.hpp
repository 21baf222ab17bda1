#pragma once

#include <stepgrad/nn.hpp>

/// Reference models, written as any user would write them.
namespace stepgrad::zoo {

/// What a model is sized to. Convolutions take [channels, ...] with 1 to 3 further axes, and see a
/// flat example as one channel.
struct Problem {
  Shape input;  ///< Of one example.
  int64_t outputs;
};

// The defaults are the sizes of the benchmarks.
/// Two hidden layers of 32, for points in the plane.
nn::Sequential spiral(const Problem& problem = {{2}, 3});
/// Hidden layers of 256 and 128, for flat images.
nn::Sequential mlp(const Problem& problem = {{784}, 10});
/// Two convolutions and two Linear layers, for gray images.
nn::Sequential cnn(const Problem& problem = {{1, 28, 28}, 10});
/// Three residual blocks, for color images.
nn::Sequential resnet8(const Problem& problem = {{3, 32, 32}, 10});
/// Depthwise separable convolutions, for spectrograms of keywords.
nn::Sequential dscnn(const Problem& problem = {{1, 49, 10}, 12});

/// Turns [batch, features] into [batch, 1, features].
struct AsOneChannel : nn::Module {
  Tensor forward(const Tensor& x) override { return x.unsqueeze(1); }
};

/// Tokens, [batch, time], to scores for each next token, [batch, time, vocabulary].
struct Gpt : nn::Module {
  static constexpr int64_t vocabulary = 96, context = 64, width = 128, heads = 4, depth = 4;

  /// By default there is an output for each token of the vocabulary.
  explicit Gpt(int64_t vocabulary_size = vocabulary, int64_t context_size = context,
               std::optional<int64_t> outputs = {});
  Tensor forward(const Tensor& x) override;

  nn::Child<nn::Embedding> tokens, positions;
  nn::Child<nn::Sequential> blocks = register_module("blocks", nn::Sequential());
  nn::Child<nn::LayerNorm> norm = register_module("norm", nn::LayerNorm(width));
  nn::Child<nn::Linear> head;
};

}  // namespace stepgrad::zoo
