#pragma once

// The models whose states are in fixtures/stored.

#include <stepgrad/quant.hpp>

namespace stepgrad::testing {

inline nn::Sequential tiny_model() {
  return nn::sequential(nn::Linear(4, 6), nn::BatchNorm1d(6), nn::ReLU(), nn::Linear(6, 2));
}

inline Tensor tiny_inputs() { return (arange(32).reshape({8, 4}) - 12) / 8; }

inline nn::Sequential prepared_tiny_model(const quant::PrepareOptions& options) {
  nn::Sequential model = tiny_model();
  quant::prepare(model, tiny_inputs(), options);
  return model;
}

/// It has every kind of part that a checkpoint can hold.
struct TinyRun {
  void train_an_epoch() {
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      const Tensor loss = nn::mse_loss(model(x), y);
      loss.backward();
      optimizer.step();
      history.add("loss", "train", static_cast<double>(++steps), last_loss = loss.item());
    }
    schedule.step();
  }

  nn::Sequential model = prepared_tiny_model({.weight_bits = 4, .activation_bits = 4});
  nn::AdamW optimizer{model.parameters(), {.lr = 0.01}};
  nn::CosineAnnealingLR schedule{optimizer, 3};
  nn::DataLoader loader{
      tiny_inputs(), tiny_inputs().narrow(1, 0, 2), {.batch_size = 4, .shuffle = true}};
  quant::History history;
  int64_t steps = 0;
  double last_loss = 0;
  nn::Checkpoint checkpoint{{"model", model},   {"optimizer", optimizer}, {"schedule", schedule},
                            {"loader", loader}, {"history", history},     {"steps", steps},
                            {"loss", last_loss}};
};

}  // namespace stepgrad::testing
