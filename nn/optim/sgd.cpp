#include <cmath>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/nn/optim/sgd.hpp>
#include <stepgrad/nn/optim/update_kernels.hpp>

namespace stepgrad::nn {

SGD::SGD(const Trainables& parameters, SGDOptions options)
    : Optimizer(parameters, {options.lr, options.weight_decay},
                std::vector<std::string>(options.momentum > 0 ? 1 : 0, "momentum_buffer")),
      options_(options) {
  STEPGRAD_CHECK(options.momentum >= 0 && std::isfinite(options.momentum + options.dampening),
                 ValueError,
                 "SGD: got momentum {} and dampening {}, expected finite numbers and momentum >= 0",
                 options.momentum, options.dampening);
  STEPGRAD_CHECK(!options.nesterov || (options.momentum > 0 && options.dampening == 0), ValueError,
                 "SGD: nesterov needs a momentum above 0 and no dampening");
}

void SGD::update(const Update& update) {
  visit_floating(update.parameter.dtype(), [&]<class T>() {
    const SgdUpdate<T> job{
        .value = update.parameter.mutable_data<T>(),
        .grad = update.grad.data<T>(),
        .velocity = update.state.empty() ? nullptr : update.state[0].mutable_data<T>(),
        .lr = T(update.lr),
        .weight_decay = T(update.weight_decay),
        .momentum = T(options_.momentum),
        .grad_share = T(update.step == 1 ? 1 : 1 - options_.dampening),
        .nesterov = options_.nesterov};
    parallel_for(update.parameter.numel(), 4, [&](int64_t begin, int64_t end) {
      kernels<UpdateKernels<T>>().sgd(job, begin, end);
    });
  });
}

void SGD::list_state(Archive& archive) {
  archive.setting("momentum", options_.momentum);
  archive.setting("dampening", options_.dampening);
  archive.setting("nesterov", options_.nesterov);
  Optimizer::list_state(archive);
}

}  // namespace stepgrad::nn
