#pragma once

#include "support/random_model.hpp"

namespace stepgrad::testing {

inline Tensor every_kind_inputs() { return (arange(24).reshape({4, 6}) * 0.4).to(int64); }

/// It has every kind of layer. Its float part is a lookup, and so the same on every machine.
inline quant::IntegerModel every_kind_of_layer() {
  manual_seed(0);
  Lambda model(
      [](const Tensor& x, const nn::ModuleList& parts) {
        const Tensor a = parts[2](parts[0](x) + parts[1](x));
        const Tensor b =
            pad(a.narrow(1, 0, 1) * tanh(a), {1, 0}).slice(2, {0, {}, 2}).transpose(1, 2);
        return parts[3](cat({b, sigmoid(b)}, 1));
      },
      {nn::Embedding(10, 8), nn::Embedding(10, 8),
       nn::sequential(nn::Conv1d(6, 5, 3), nn::BatchNorm1d(5), nn::ReLU(), nn::MaxPool1d(2)),
       nn::sequential(nn::LayerNorm(5), nn::AvgPool1d(2), nn::Flatten(), nn::Linear(8, 3))});
  const Tensor x = every_kind_inputs();
  quant::prepare(model, x, {.weight_bits = 3, .overrides = {{"1", 12}}});
  model(x);
  return quant::convert(model, {.allow_float = true, .labels = {"a \"b\"", "ü", ""}});
}

}  // namespace stepgrad::testing
