#pragma once

#include <stepgrad/nn/optim/optimizer.hpp>

namespace stepgrad::nn {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Stochastic gradient descent, with momentum if asked.
class SGD : public Optimizer {
 public:
  explicit SGD(const Trainables& parameters, SGDOptions options = {});
  void list_state(Archive& archive) override;

 private:
  void update(const Update& update) override;
  SGDOptions options_;
};

}  // namespace stepgrad::nn
