#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/batch_norm.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/batch_norm.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {

ChannelNorm::ChannelNorm(const char* family, int axes, int64_t num_features,
                         const BatchNormOptions& options)
    : axes(axes),
      num_features(num_features),
      options(options),
      name_(fmt::format("{}{}d", family, axes)) {
  const Shape shape{positive(name_, "num_features", num_features)};
  probability(name_, "momentum", options.momentum.value_or(0));
  STEPGRAD_CHECK(options.eps >= 0, ValueError, "{}: got eps {}, expected 0 or more", name_,
                 options.eps);
  const bool track = options.track_running_stats;
  weight = register_parameter("weight", options.affine ? ones(shape) : Tensor());
  bias = register_parameter("bias", options.affine ? zeros(shape) : Tensor());
  running_mean = register_buffer("running_mean", track ? zeros(shape) : Tensor());
  running_var = register_buffer("running_var", track ? ones(shape) : Tensor());
  num_batches_tracked = register_buffer("num_batches_tracked", track ? zeros({}, int64) : Tensor());
}

Tensor ChannelNorm::forward(const Tensor& x) {
  if (!running_mean->defined()) return normalize(x, true, 0);
  if (!is_training() || frozen_) return normalize(x, false, 0);
  const auto seen = static_cast<double>(*num_batches_tracked->data<int64_t>());
  Tensor y = normalize(x, true, options.momentum.value_or(1 / (seen + 1)));
  ++*num_batches_tracked->mutable_data<int64_t>();
  return y;
}

void ChannelNorm::freeze_statistics(bool frozen) {
  STEPGRAD_CHECK(!frozen || running_mean->defined(), Error,
                 "{}: there are no statistics to freeze; set track_running_stats", name_);
  frozen_ = frozen;
}

void ChannelNorm::reset_running_stats() const {
  if (!running_mean->defined()) return;
  const Unobserved unobserved;
  running_mean->zero_();
  running_var->fill_(1);
  num_batches_tracked->zero_();
}

std::string ChannelNorm::extra_repr() const {
  return fmt::format("{}, eps={}, momentum={}, affine={}, track_running_stats={}{}", num_features,
                     python_float(options.eps),
                     options.momentum ? python_float(*options.momentum) : "None",
                     python_bool(options.affine), python_bool(options.track_running_stats),
                     frozen_ ? ", frozen=True" : "");
}

Tensor BatchNormNd::normalize(const Tensor& x, bool measure, double momentum) const {
  STEPGRAD_CHECK((x.dim() == axes + 2 || (axes == 1 && x.dim() == 2)) && x.size(1) == num_features,
                 ValueError, "got shape {}, expected [batch, {}] and then {} more axes",
                 to_string(x.shape()), num_features, axes == 1 ? "0 or 1" : std::to_string(axes));
  return batch_norm(x, running_mean, running_var, weight, bias, measure, momentum, options.eps);
}

}  // namespace stepgrad::nn
