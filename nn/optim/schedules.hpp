#pragma once

#include <stepgrad/nn/optim/optimizer.hpp>

namespace stepgrad::nn {

/// Sets the learning rate of each of an optimizer's groups, when made and at every `step`. The
/// optimizer may be moved. Once it is destroyed or replaced, `step` throws.
class LRScheduler : public Stateful {
 public:
  /// The rate after `steps` steps, for a group that began at `initial_lr`.
  using Curve = std::function<double(double initial_lr, int64_t steps)>;
  /// During the warm-up the rate climbs in equal steps. The curve begins after it.
  LRScheduler(Optimizer& optimizer, Curve curve, int64_t warmup_steps = 0);

  /// Call it after the optimizer's step: once a batch or once an epoch, as the curve counts.
  void step();
  const std::vector<double>& get_last_lr() const { return last_lrs_; }
  void list_state(Archive& archive) override;

 private:
  std::vector<ParamGroup>& groups() const;
  void adopt_new_groups();
  void go_to(int64_t steps);

  std::weak_ptr<std::vector<ParamGroup>> groups_;
  Curve curve_;
  int64_t warmup_steps_, steps_ = 0;
  std::vector<double> initial_lrs_, last_lrs_;
};

struct StepLROptions {
  double gamma = 0.1;
  int64_t warmup_steps = 0;
};

/// Multiplies the rate by `gamma` every `step_size` steps.
struct StepLR : LRScheduler {
  StepLR(Optimizer& optimizer, int64_t step_size, StepLROptions options = {});
};

struct CosineAnnealingLROptions {
  double eta_min = 0;
  int64_t warmup_steps = 0;
};

/// Half a cosine wave, which reaches `eta_min` after `t_max` steps.
struct CosineAnnealingLR : LRScheduler {
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, CosineAnnealingLROptions options = {});
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  int64_t total_iters = 5;
};

/// A straight line between two multiples of the rate, and then constant.
struct LinearLR : LRScheduler {
  explicit LinearLR(Optimizer& optimizer, LinearLROptions options = {});
};

}  // namespace stepgrad::nn
