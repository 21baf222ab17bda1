#pragma once

#include <stepgrad/nn.hpp>

namespace shakespeare {

/// A text as tokens, one for each byte.
struct Corpus {
  /// The last tenth is held out, and must be longer than `context`.
  Corpus(const std::string& path, int64_t context);

  /// Windows from anywhere in the training text, each with the tokens that follow its own.
  stepgrad::nn::Batch random_batch(int64_t size, stepgrad::Generator& generator) const;
  /// The held-out text, cut into windows that do not overlap.
  stepgrad::nn::Batch validation() const;

  std::string alphabet;  ///< The byte that each token stands for.

 private:
  stepgrad::nn::Batch windows(const stepgrad::Tensor& starts) const;

  stepgrad::Tensor tokens_;
  int64_t context_, training_length_;
};

}  // namespace shakespeare
