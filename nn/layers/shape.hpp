#pragma once

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

struct Identity : Module {
 protected:
  Tensor forward(const Tensor& x) override { return x; }
};

struct Flatten : Module {
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1)
      : start_dim(start_dim), end_dim(end_dim) {}
  std::string extra_repr() const override {
    return "start_dim=" + std::to_string(start_dim) + ", end_dim=" + std::to_string(end_dim);
  }
  int64_t start_dim, end_dim;

 protected:
  Tensor forward(const Tensor& x) override { return x.flatten(start_dim, end_dim); }
};

}  // namespace stepgrad::nn
