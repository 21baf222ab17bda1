#include <cmath>
#include <stepgrad/core/fusion/pending_pass.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/batch_norm.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

using Channels = std::vector<double>;

struct Moments {
  Channels mean, variance;
};

Channels values_or(const Tensor& x, int64_t channels, double absent) {
  return x.defined() ? x.to_vector<double>() : Channels(channels, absent);
}

template <class Slope, class Shift>
Tensor make_affine(int64_t channels, Slope slope, Shift shift) {
  Tensor affine = empty({2, channels});
  auto* values = affine.mutable_data<float>();
  for (int64_t c = 0; c < channels; ++c) {
    values[c] = static_cast<float>(slope(c));
    values[channels + c] = static_cast<float>(shift(c));
  }
  return affine;
}

/// In one pass. Sums are taken about a rough mean, so that a large mean does not drown the
/// variance.
Moments batch_moments(const Tensor& x) {
  const int64_t channels = x.size(1);
  const int64_t count = x.numel() / channels;
  const int64_t samples = std::min<int64_t>(count, 13);
  const auto* values = x.data<float>();
  std::vector<float> center(channels);
  for (int64_t sample = 0; sample < samples; ++sample) {
    const float* row = values + (2 * sample + 1) * count / (2 * samples) * channels;
    for (int64_t c = 0; c < channels; ++c) center[c] += row[c] / static_cast<float>(samples);
  }
  const Tensor centering = make_affine(
      channels, [](int64_t) { return 1; }, [&](int64_t c) { return -center[c]; });
  const Channels sums = PendingPass({x, centering}).run_and_sum(kernels<PendingKernels>().moments);
  Moments moments{Channels(channels), Channels(channels)};
  for (int64_t c = 0; c < channels; ++c) {
    const double offset = sums[channels + c] / static_cast<double>(count);
    moments.mean[c] = center[c] + offset;
    moments.variance[c] = std::max(sums[c] / static_cast<double>(count) - offset * offset, 0.0);
  }
  return moments;
}

/// All of batch norm but the pass that applies it: slope = weight / deviation and shift = bias -
/// mean * slope. `x` is given if the moments are its own, so that the gradient reaches it.
Tensor normalizing_affine(const Tensor& x, const Moments& moments, const Tensor& weight,
                          const Tensor& bias, double eps) {
  Op op("batch_norm_affine", {x, weight, bias});
  const int64_t channels = std::ssize(moments.mean);
  const Channels gamma = values_or(weight, channels, 1);
  const Channels beta = values_or(bias, channels, 0);
  const Channels& mean = moments.mean;
  Channels inverse(channels);
  for (int64_t c = 0; c < channels; ++c) inverse[c] = 1 / std::sqrt(moments.variance[c] + eps);
  const auto slope = [&](int64_t c) { return gamma[c] * inverse[c]; };
  Tensor affine =
      make_affine(channels, slope, [&](int64_t c) { return beta[c] - mean[c] * slope(c); });

  return op.finish(
      std::move(affine), [=, x = Saved(op.needs_grad(0) ? x : Tensor())](const Tensor& grad) {
        const Channels upstream = grad.to_vector<double>();
        const double* beta_grad = upstream.data() + channels;
        Channels gamma_grad(channels);
        for (int64_t c = 0; c < channels; ++c)
          gamma_grad[c] = (upstream[c] - mean[c] * beta_grad[c]) * inverse[c];
        Gradients grads{{}, tensor(gamma_grad), grad[1]};
        if (!x->defined()) return grads;
        // Through the mean and the variance, the gradient of x is affine in x. It stays pending
        // until the engine adds it to the gradient that came through the values.
        const double share = -static_cast<double>(channels) / static_cast<double>(x->numel());
        const auto by_x = [&](int64_t c) {
          return share * gamma[c] * inverse[c] * inverse[c] * gamma_grad[c];
        };
        const auto constant = [&](int64_t c) {
          return share * gamma[c] * inverse[c] * beta_grad[c] - by_x(c) * mean[c];
        };
        grads[0] = defer("batch_norm", {*x, make_affine(channels, by_x, constant)});
        return grads;
      });
}

/// The definition, op by op, for float64. Without `moments`, it takes and leaves the batch's.
Tensor plain_batch_norm(const Tensor& x, std::optional<Moments>& moments, const Tensor& weight,
                        const Tensor& bias, double eps) {
  Shape per_channel = Shape::filled(x.dim(), 1);
  per_channel[1] = x.size(1);
  const auto average = [&](const Tensor& values) {
    return sum_to(values, per_channel) / (x.numel() / std::max<int64_t>(x.size(1), 1));
  };
  const auto given = [&](const Channels& values) {
    return tensor(values).to(x.dtype()).reshape(per_channel);
  };
  const Tensor mean = moments ? given(moments->mean) : average(x);
  const Tensor variance = moments ? given(moments->variance) : average(square(x - mean));
  moments = {mean.to_vector<double>(), variance.to_vector<double>()};
  const Tensor deviation = sqrt(variance + eps);
  Tensor y = (x - mean) / deviation;
  if (weight.defined()) y = y * weight.reshape(per_channel);
  return bias.defined() ? y + bias.reshape(per_channel) : y;
}

void move_towards(const Tensor& running, const Channels& batch, double factor, double momentum) {
  if (!running.defined()) return;
  Channels values = running.to_vector<double>();
  for (size_t c = 0; c < values.size(); ++c)
    values[c] += momentum * (factor * batch[c] - values[c]);
  const NoGrad no_grad;
  running.copy_(tensor(values));
}

}  // namespace

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training, double momentum,
                  double eps) {
  STEPGRAD_CHECK(x.dim() >= 2, ValueError,
                 "batch_norm: got input {}, expected [batch, channels, ...]", to_string(x.shape()));
  require_floating("batch_norm", x);
  const int64_t channels = x.size(1);
  for (const Tensor* part : {&running_mean, &running_var, &weight, &bias}) {
    STEPGRAD_CHECK(
        !part->defined() || part->shape() == Shape{channels}, ValueError,
        "batch_norm: input {} has {} channels, but got parameters or statistics of shape {}",
        to_string(x.shape()), channels, to_string(part->shape()));
  }
  STEPGRAD_CHECK(eps >= 0 && momentum >= 0 && momentum <= 1, ValueError,
                 "batch_norm: got eps {} and momentum {}, expected eps >= 0 and momentum in [0, 1]",
                 eps, momentum);
  STEPGRAD_CHECK(training || (running_mean.defined() && running_var.defined()), ValueError,
                 "batch_norm: outside training it needs running_mean and running_var");
  const int64_t count = x.numel() / std::max<int64_t>(channels, 1);
  STEPGRAD_CHECK(
      !training || count != 1, ValueError,
      "batch_norm: input {} has one value for each channel, and training needs more; use "
      "a larger batch, or eval()",
      to_string(x.shape()));

  Op op("batch_norm", {x, weight, bias, running_mean, running_var},
        {{"training", training ? 1 : 0}, {"eps", eps}});
  if (count == 0) training = false;
  std::optional<Moments> moments;
  if (!training)
    moments = {values_or(running_mean, channels, 0), values_or(running_var, channels, 1)};
  Tensor y;
  if (x.dtype() == float32) {
    const Tensor source = x.contiguous(MemoryFormat::channels_last);
    if (training) moments = batch_moments(source);
    y = defer("batch_norm", {source, normalizing_affine(training ? source : Tensor(), *moments,
                                                        weight, bias, eps)});
  } else {
    y = plain_batch_norm(x, moments, weight, bias, eps);
  }
  if (training) {
    const double unbiased = static_cast<double>(count) / static_cast<double>(count - 1);
    move_towards(running_mean, moments->mean, 1, momentum);
    move_towards(running_var, moments->variance, unbiased, momentum);
  }
  return op.finish(std::move(y));
}

}  // namespace stepgrad
