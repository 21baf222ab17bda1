#pragma once

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

/// In training, zeroes each element with probability `p`, and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);

struct Dropout : Module {
  explicit Dropout(double p = 0.5);
  std::string extra_repr() const override;
  double p;

 protected:
  Tensor forward(const Tensor& x) override { return dropout(x, p, is_training()); }
};

}  // namespace stepgrad::nn
