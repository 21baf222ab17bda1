#include "accuracy/models.hpp"

#include <cmath>

namespace accuracy {

using namespace stepgrad;

namespace {

/// Multiplies by one learned, positive number, which changes the loss but no prediction.
struct Gain : nn::Module {
  explicit Gain(double start)
      : log_gain(register_parameter("log_gain", full({}, std::log(start)))) {}
  Tensor forward(const Tensor& x) override { return x * exp(log_gain); }
  nn::Parameter log_gain;
};

nn::Linear dense(int64_t in, int64_t out) { return {in, out, {.bias = false}}; }

nn::Conv2d conv(int64_t in, int64_t out, int64_t size) { return {in, out, size, {.bias = false}}; }

nn::Sequential with_wide_weights(nn::Sequential model) {
  for (const Tensor& parameter : model.parameters()) {
    if (parameter.dim() > 1) uniform_(parameter.detach(), -1, 1);
  }
  return model;
}

}  // namespace

nn::Sequential sign_perceptron(int64_t width) {
  auto model = nn::sequential(nn::Flatten());
  for (const int64_t inputs : {int64_t{784}, width, width}) {
    model.append(dense(inputs, width));
    model.append(nn::BatchNorm1d(width));
  }
  model.append(dense(width, 10));
  model.append(Gain(1 / std::sqrt(width)));
  return with_wide_weights(std::move(model));
}

nn::Sequential sign_cnn() {
  return with_wide_weights(nn::sequential(
      conv(1, 32, 3), nn::MaxPool2d(2), nn::BatchNorm2d(32), conv(32, 64, 3), nn::MaxPool2d(2),
      nn::BatchNorm2d(64), conv(64, 64, 3), nn::BatchNorm2d(64), nn::Flatten(), dense(576, 64),
      nn::BatchNorm1d(64), dense(64, 10), nn::BatchNorm1d(10)));
}

nn::Sequential tiny_cnn() {
  return nn::sequential(conv(1, 16, 5), nn::MaxPool2d(2), nn::BatchNorm2d(16), nn::ReLU(),
                        conv(16, 16, 3), nn::MaxPool2d(2), nn::BatchNorm2d(16), nn::ReLU(),
                        conv(16, 24, 3), nn::BatchNorm2d(24), nn::ReLU(), nn::Flatten(),
                        nn::Linear(216, 10));
}

nn::Sequential small_perceptron() {
  return nn::sequential(nn::Flatten(), dense(784, 64), nn::BatchNorm1d(64), nn::ReLU(),
                        dense(64, 64), nn::BatchNorm1d(64), nn::ReLU(), dense(64, 10),
                        nn::BatchNorm1d(10));
}

}  // namespace accuracy
