#pragma once

#include <stepgrad/nn.hpp>

/// The twin of `StateModel` in state_model.py: a layer of each kind that has state, and a tie.
struct StateModel : stepgrad::nn::Module {
  template <class M>
  using Child = stepgrad::nn::Child<M>;

  StateModel() {
    using namespace stepgrad::nn;
    embedding = register_module("embedding", Embedding(7, 4));
    attention = register_module("attention", MultiheadAttention(4, 2, {.batch_first = true}));
    norm = register_module("norm", LayerNorm(4));
    body = register_module("body", sequential(Conv1d(4, 6, 3, {.bias = false}), BatchNorm1d(6),
                                              ReLU(), GroupNorm(2, 6), ConvTranspose1d(6, 4, 3),
                                              InstanceNorm1d(4, {.track_running_stats = true})));
    head = register_module("head", Linear(4, 7));
    head->weight.tie(embedding->weight);
  }

  stepgrad::Tensor forward(const stepgrad::Tensor& tokens) override {
    const stepgrad::Tensor x = embedding(tokens);
    return head(body(norm(x + attention(x)).transpose(1, 2)).transpose(1, 2));
  }

  Child<stepgrad::nn::Embedding> embedding;
  Child<Module> attention, norm, body;
  Child<stepgrad::nn::Linear> head;
};
