#pragma once

#include <stepgrad/nn/optim/optimizer.hpp>

namespace stepgrad::nn {

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  std::optional<double> weight_decay{};  ///< 0 for Adam, 0.01 for AdamW.
  bool amsgrad = false;
};

/// Kingma and Ba, 2015. Weight decay is added to the gradient.
class Adam : public Optimizer {
 public:
  explicit Adam(const Trainables& parameters, const AdamOptions& options = {})
      : Adam(parameters, options, false) {}
  void list_state(Archive& archive) override;

 protected:
  Adam(const Trainables& parameters, const AdamOptions& options, bool decoupled_weight_decay);

 private:
  void update(const Update& update) override;
  AdamOptions options_;
  bool decoupled_;
};

/// Loshchilov and Hutter, 2019. Weight decay shrinks the parameter directly.
struct AdamW : Adam {
  explicit AdamW(const Trainables& parameters, const AdamOptions& options = {})
      : Adam(parameters, options, true) {}
};

}  // namespace stepgrad::nn
