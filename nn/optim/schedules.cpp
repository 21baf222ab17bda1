#include <cmath>
#include <numbers>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/optim/schedules.hpp>

namespace stepgrad::nn {
namespace {

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

LRScheduler::Curve staircase(int64_t step_size, double gamma) {
  STEPGRAD_CHECK(step_size > 0 && gamma >= 0, ValueError,
                 "StepLR: got step_size {} and gamma {}, expected step_size > 0 and gamma >= 0",
                 step_size, gamma);
  return [=](double lr, int64_t steps) {
    return lr * std::pow(gamma, std::floor(ratio(steps, step_size)));
  };
}

LRScheduler::Curve cosine(int64_t t_max, double eta_min) {
  STEPGRAD_CHECK(
      t_max > 0 && eta_min >= 0, ValueError,
      "CosineAnnealingLR: got t_max {} and eta_min {}, expected t_max > 0 and eta_min >= 0", t_max,
      eta_min);
  return [=](double lr, int64_t steps) {
    return eta_min + (lr - eta_min) * (1 + std::cos(std::numbers::pi * ratio(steps, t_max))) / 2;
  };
}

LRScheduler::Curve line(double start, double end, int64_t length) {
  STEPGRAD_CHECK(length > 0 && start >= 0 && end >= 0, ValueError,
                 "LinearLR: got factors {} and {} and total_iters {}, expected factors >= 0 and "
                 "total_iters > 0",
                 start, end, length);
  return [=](double lr, int64_t steps) {
    return lr * std::lerp(start, end, ratio(std::min(steps, length), length));
  };
}

}  // namespace

LRScheduler::LRScheduler(Optimizer& optimizer, Curve curve, int64_t warmup_steps)
    : groups_(optimizer.groups_), curve_(std::move(curve)), warmup_steps_(warmup_steps) {
  STEPGRAD_CHECK(curve_, ValueError, "schedule: got an empty curve, expected a function");
  STEPGRAD_CHECK(warmup_steps >= 0, ValueError, "schedule: got warmup_steps {}, expected 0 or more",
                 warmup_steps);
  go_to(0);
}

std::vector<ParamGroup>& LRScheduler::groups() const {
  const auto alive = groups_.lock();
  STEPGRAD_CHECK(alive, Error,
                 "schedule: its optimizer no longer exists; make a schedule for each optimizer");
  return *alive;
}

void LRScheduler::adopt_new_groups() {
  for (size_t group = initial_lrs_.size(); group < groups().size(); ++group) {
    initial_lrs_.push_back(groups()[group].lr);
    last_lrs_.push_back(initial_lrs_.back());
  }
}

void LRScheduler::go_to(int64_t steps) {
  adopt_new_groups();
  std::vector<double> lrs = initial_lrs_;
  for (double& lr : lrs) {
    lr = steps < warmup_steps_ ? curve_(lr, 0) * ratio(steps + 1, warmup_steps_ + 1)
                               : curve_(lr, steps - warmup_steps_);
    STEPGRAD_CHECK(std::isfinite(lr) && lr >= 0, ValueError,
                   "schedule: the rate at step {} is {}, expected a finite number, 0 or more",
                   steps, lr);
  }
  for (int64_t group = 0; group < std::ssize(lrs); ++group) groups()[group].lr = lrs[group];
  last_lrs_ = std::move(lrs);
  steps_ = steps;
}

void LRScheduler::step() {
  for (int64_t group = 0; group < std::ssize(last_lrs_); ++group) {
    const double lr = groups()[group].lr;
    STEPGRAD_CHECK(lr == last_lrs_[group], Error,
                   "schedule: it left group {} at lr {} and finds {}. Use one schedule at a time "
                   "(see warmup_steps), and load its state together with the optimizer's",
                   group, last_lrs_[group], lr);
  }
  go_to(steps_ + 1);
}

void LRScheduler::list_state(Archive& archive) {
  adopt_new_groups();
  archive.number("last_epoch", steps_);
  for (size_t group = 0; group < initial_lrs_.size(); ++group) {
    archive.number(fmt::format("base_lrs.{}", group), initial_lrs_[group]);
    archive.number(fmt::format("last_lrs.{}", group), last_lrs_[group]);
  }
}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, StepLROptions options)
    : LRScheduler(optimizer, staircase(step_size, options.gamma), options.warmup_steps) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max,
                                     CosineAnnealingLROptions options)
    : LRScheduler(optimizer, cosine(t_max, options.eta_min), options.warmup_steps) {}

LinearLR::LinearLR(Optimizer& optimizer, LinearLROptions options)
    : LRScheduler(optimizer, line(options.start_factor, options.end_factor, options.total_iters)) {}

}  // namespace stepgrad::nn
