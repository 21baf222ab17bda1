#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/batch_norm.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/normalization.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/normalization.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {
namespace {

Shape checked_shape(const char* layer, const Sizes& shape) {
  positive(layer, "a normalized_shape of rank", shape.size());
  for (const int64_t size : shape) positive(layer, "a normalized_shape with size", size);
  return shape;
}

}  // namespace

LayerNorm::LayerNorm(const Sizes& normalized_shape, LayerNormOptions options)
    : normalized_shape(checked_shape("LayerNorm", normalized_shape)), options(options) {
  const bool affine = options.elementwise_affine;
  weight = register_parameter("weight", affine ? ones(normalized_shape) : Tensor());
  bias = register_parameter("bias", affine && options.bias ? zeros(normalized_shape) : Tensor());
}

Tensor LayerNorm::forward(const Tensor& x) {
  return layer_norm(x, normalized_shape, weight, bias, options.eps);
}

std::string LayerNorm::extra_repr() const {
  return fmt::format("{}, eps={}, elementwise_affine={}, bias={}", python_tuple(normalized_shape),
                     python_float(options.eps), python_bool(options.elementwise_affine),
                     python_bool(bias->defined()));
}

RMSNorm::RMSNorm(const Sizes& normalized_shape, RMSNormOptions options)
    : normalized_shape(checked_shape("RMSNorm", normalized_shape)), options(options) {
  weight =
      register_parameter("weight", options.elementwise_affine ? ones(normalized_shape) : Tensor());
}

Tensor RMSNorm::forward(const Tensor& x) {
  return rms_norm(x, normalized_shape, weight, options.eps);
}

std::string RMSNorm::extra_repr() const {
  return fmt::format("{}, eps={}, elementwise_affine={}", python_tuple(normalized_shape),
                     options.eps ? python_float(*options.eps) : "None",
                     python_bool(options.elementwise_affine));
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, GroupNormOptions options)
    : num_groups(positive("GroupNorm", "num_groups", num_groups)),
      num_channels(positive("GroupNorm", "num_channels", num_channels)),
      options(options) {
  STEPGRAD_CHECK(num_channels % num_groups == 0, ValueError,
                 "GroupNorm: got {} channels, expected a multiple of num_groups = {}", num_channels,
                 num_groups);
  weight = register_parameter("weight", options.affine ? ones({num_channels}) : Tensor());
  bias = register_parameter("bias", options.affine ? zeros({num_channels}) : Tensor());
}

Tensor GroupNorm::forward(const Tensor& x) {
  return group_norm(x, num_groups, weight, bias, options.eps);
}

std::string GroupNorm::extra_repr() const {
  return fmt::format("{}, {}, eps={}, affine={}", num_groups, num_channels,
                     python_float(options.eps), python_bool(options.affine));
}

Tensor InstanceNormNd::normalize(const Tensor& x, bool measure, double momentum) const {
  STEPGRAD_CHECK((x.dim() == axes + 1 || x.dim() == axes + 2) && x.size(-axes - 1) == num_features,
                 ValueError,
                 "got shape {0}, expected [batch, {1}] or [{1}], and then {2} more axes",
                 to_string(x.shape()), num_features, axes);
  if (x.dim() == axes + 1) return normalize(x.unsqueeze(0), measure, momentum).squeeze(0);
  if (!measure)
    return batch_norm(x, running_mean, running_var, weight, bias, false, 0, options.eps);
  Tensor y = instance_norm(x, weight, bias, options.eps);
  if (running_mean->defined() && x.numel() > 0) track(x, momentum);
  return y;
}

void InstanceNormNd::track(const Tensor& x, double momentum) const {
  const Unobserved unobserved;
  const Tensor instances = x.flatten(2);
  const auto blend = [&](const Tensor& running, const Tensor& of_each_instance) {
    running.copy_(running * (1 - momentum) + mean(of_each_instance, 0) * momentum);
  };
  blend(running_mean, mean(instances, 2));
  blend(running_var, var(instances, 2));
}

}  // namespace stepgrad::nn
