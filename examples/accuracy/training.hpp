#pragma once

#include <stepgrad/quant.hpp>

namespace accuracy {

/// Adam with cosine decay, on the cross-entropy.
struct Recipe {
  std::function<stepgrad::nn::Sequential()> model;
  std::optional<stepgrad::quant::PrepareOptions> quantization{};  ///< None trains in float.
  int64_t epochs = 5, batch_size = 64;
  double lr = 2e-3;
  int64_t shift = 0;           ///< Training moves each image by up to this many pixels each way.
  bool signed_pixels = false;  ///< The model takes them in [-1, 1], and not [0, 1].
  bool reestimate = false;     ///< Batch norm's statistics are measured anew after training.
};

struct Trained {
  std::optional<stepgrad::quant::IntegerModel> integer;  ///< Unless it trained in float.
  stepgrad::Tensor logits;  ///< For the held-out images, from the integer model if there is one.
  double accuracy;          ///< In percent.
  int64_t bytes;            ///< Of the integer model's file, or of the float parameters.
};

/// Trains, and then looks at `held_out` once.
Trained train(const Recipe& recipe, const stepgrad::nn::Batch& data,
              const stepgrad::nn::Batch& held_out, uint64_t seed);

}  // namespace accuracy
