#include <cmath>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/nn/optim/adam.hpp>
#include <stepgrad/nn/optim/update_kernels.hpp>

namespace stepgrad::nn {
namespace {

std::vector<std::string> state_names(bool amsgrad) {
  if (amsgrad) return {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  return {"exp_avg", "exp_avg_sq"};
}

}  // namespace

Adam::Adam(const Trainables& parameters, const AdamOptions& options, bool decoupled_weight_decay)
    : Optimizer(parameters,
                {options.lr, options.weight_decay.value_or(decoupled_weight_decay ? 0.01 : 0)},
                state_names(options.amsgrad)),
      options_(options),
      decoupled_(decoupled_weight_decay) {
  for (const double beta : {options.betas.first, options.betas.second})
    STEPGRAD_CHECK(beta >= 0 && beta < 1, ValueError, "Adam: got beta {}, expected [0, 1)", beta);
  STEPGRAD_CHECK(options.eps >= 0, ValueError, "Adam: got eps {}, expected 0 or more", options.eps);
}

void Adam::update(const Update& update) {
  const double beta1 = options_.betas.first, beta2 = options_.betas.second;
  // The averages start at 0, so early ones are too small by this factor.
  const auto bias = [&](double beta) {
    return 1 - std::pow(beta, static_cast<double>(update.step));
  };
  visit_floating(update.parameter.dtype(), [&]<class T>() {
    const AdamUpdate<T> job{
        .value = update.parameter.mutable_data<T>(),
        .grad = update.grad.data<T>(),
        .mean = update.state[0].mutable_data<T>(),
        .square = update.state[1].mutable_data<T>(),
        .max_square = options_.amsgrad ? update.state[2].mutable_data<T>() : nullptr,
        .l2 = T(decoupled_ ? 0 : update.weight_decay),
        .shrink = T(decoupled_ ? 1 - update.lr * update.weight_decay : 1),
        .mean_rate = T(1 - beta1),
        .square_rate = T(1 - beta2),
        .square_keep = T(beta2),
        .step_size = T(update.lr / bias(beta1)),
        .root_correction = T(1 / std::sqrt(bias(beta2))),
        .eps = T(options_.eps)};
    parallel_for(update.parameter.numel(), 7, [&](int64_t begin, int64_t end) {
      kernels<UpdateKernels<T>>().adam(job, begin, end);
    });
  });
}

void Adam::list_state(Archive& archive) {
  archive.setting("beta1", options_.betas.first);
  archive.setting("beta2", options_.betas.second);
  archive.setting("eps", options_.eps);
  archive.setting("decoupled_weight_decay", decoupled_);
  Optimizer::list_state(archive);
}

}  // namespace stepgrad::nn
