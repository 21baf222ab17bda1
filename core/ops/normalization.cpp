#include <algorithm>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/kernels/rows.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/group_norm.hpp>
#include <stepgrad/core/ops/normalization.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/per_channel.hpp>

namespace stepgrad {
namespace {

void check_arguments(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const Shape& shape, double eps) {
  require_floating(op, x);
  STEPGRAD_CHECK(eps >= 0, ValueError, "{}: got eps = {}, expected 0 or more", op, eps);
  for (const Tensor& parameter : {weight, bias}) {
    if (!parameter.defined()) continue;
    STEPGRAD_CHECK(parameter.shape() == shape, ValueError,
                   "{}: got a weight or bias of shape {} for input {}, expected {}", op,
                   to_string(parameter.shape()), to_string(x.shape()), to_string(shape));
    STEPGRAD_CHECK(parameter.dtype() == x.dtype(), TypeError,
                   "{}: got a weight or bias of {} for an input of {}; convert one with to()", op,
                   to_string(parameter.dtype()), to_string(x.dtype()));
  }
}

/// The definition, in ordinary ops. `average` takes the mean over one set of values.
Tensor normalize(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps, bool center,
                 FunctionRef<Tensor(const Tensor&)> average) {
  const Tensor deviation = center ? x - average(x) : x;
  const Tensor rstd = rsqrt(average(square(deviation)) + eps);
  const Tensor y = deviation * (weight.defined() ? rstd * weight : rstd);
  return bias.defined() ? y + bias : y;
}

Gradients rows_backward(const Tensor& grad, const Tensor& x, const Tensor& moments,
                        const Tensor& weight, bool center) {
  constexpr int64_t chunk = 32;  // Rows that share a partial sum.
  const int64_t rows = moments.size(0);
  const int64_t n = weight.numel();
  const Tensor dy = grad.contiguous();
  const Tensor dx = empty(x.shape());
  const Tensor partials = zeros({ceil_div(rows, chunk), 2, n});
  const auto* upstream = dy.data<float>();
  auto* out = dx.mutable_data<float>();
  auto* sums = partials.mutable_data<float>();
  parallel_for(partials.size(0), 6 * chunk * n, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i * chunk;
      kernels<RowKernels>().normalize_backward(
          out + row * n, sums + 2 * i * n, sums + (2 * i + 1) * n, upstream + row * n,
          x.data<float>() + row * n, moments.data<float>() + 2 * row, weight.data<float>(),
          std::min(chunk, rows - row), n, center);
    }
  });
  const Tensor total = sum(partials, 0);
  return {dx, total[0].reshape(weight.shape()), total[1].reshape(weight.shape())};
}

Tensor normalize_rows(const char* name, const Tensor& input, const Shape& shape,
                      const Tensor& weight, const Tensor& bias, double eps, bool center) {
  const int first = input.dim() - shape.size();
  STEPGRAD_CHECK(!shape.empty() && first >= 0 && input.shape().slice(first, input.dim()) == shape,
                 ValueError, "{}: got shape {}, expected one that ends in {}, of one or more axes",
                 name, to_string(input.shape()), to_string(shape));
  check_arguments(name, input, weight, bias, shape, eps);
  Op op(name, {input, weight, bias}, {{"eps", eps}, {"axes", shape.size()}});
  if (input.dtype() != float32 || input.numel() == 0) {
    const Shape axes = Shape::range(first, input.dim());
    return op.finish(normalize(input, weight, bias, eps, center,
                               [&](const Tensor& values) { return mean(values, axes, true); }));
  }
  const Tensor x = input.contiguous();
  const Tensor scale = weight.defined() ? weight.contiguous() : ones(shape);
  const Tensor shift = bias.defined() ? bias.contiguous() : zeros(shape);
  const int64_t n = shape.numel();
  const Tensor moments = empty({x.numel() / n, 2});
  Tensor y = empty(x.shape());
  for (const Tensor& operand : {x, scale, shift})
    operand.raw_data();  // Fill before the threads start.
  auto* out = y.mutable_data<float>();
  auto* statistics = moments.mutable_data<float>();
  parallel_for(moments.size(0), 4 * n, [&](int64_t begin, int64_t end) {
    kernels<RowKernels>().normalize(
        out + begin * n, statistics + 2 * begin, x.data<float>() + begin * n, scale.data<float>(),
        shift.data<float>(), end - begin, n, static_cast<float>(eps), center);
  });
  y = in_order_of(y, input);
  return op.finish(std::move(y), [=, x = Saved(x), scale = Saved(scale)](const Tensor& grad) {
    return rows_backward(grad, *x, moments, *scale, center);
  });
}

Tensor normalize_groups(const char* name, const Tensor& x, int64_t groups, const Tensor& weight,
                        const Tensor& bias, double eps) {
  const int64_t channels = x.size(1);
  STEPGRAD_CHECK(groups > 0 && channels % groups == 0, ValueError,
                 "{}: got {} groups, expected a number that divides the {} channels of shape {}",
                 name, groups, channels, to_string(x.shape()));
  check_arguments(name, x, weight, bias, {channels}, eps);
  Op op(name, {x, weight, bias}, {{"eps", eps}, {"groups", groups}});
  if (x.dtype() == float32 && x.numel() > 0)
    return finish_group_norm(op, x, groups, weight, bias, eps);
  const Shape per_channel = per_channel_shape(channels, x.dim() - 2);
  const auto along_channels = [&](const Tensor& p) {
    return p.defined() ? p.reshape(per_channel) : p;
  };
  const Shape positions = Shape::range(2, x.dim());
  const auto average = [&](const Tensor& values) {
    const Tensor means = positions.empty() ? values : mean(values, positions, true);
    const Shape grouped{x.size(0), groups, channels / groups};
    return mean(means.reshape(grouped), 2, true).expand(grouped).clone().reshape(means.shape());
  };
  const Tensor shift = along_channels(bias);
  return op.finish(normalize(x, along_channels(weight), shift, eps, true, average));
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  return normalize_rows("layer_norm", x, normalized_shape, weight, bias, eps, true);
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  return normalize_rows("rms_norm", x, normalized_shape, weight, {},
                        eps.value_or(finfo(real_type(x.dtype())).eps), false);
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  STEPGRAD_CHECK(x.dim() >= 2, ValueError, "group_norm: got shape {}, expected [N, C, ...]",
                 to_string(x.shape()));
  return normalize_groups("group_norm", x, num_groups, weight, bias, eps);
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  STEPGRAD_CHECK(x.dim() >= 3 && x.shape().slice(2, x.dim()).numel() != 1, ValueError,
                 "instance_norm: got shape {}, expected [N, C, ...] with more than one position",
                 to_string(x.shape()));
  return normalize_groups("instance_norm", x, std::max<int64_t>(x.size(1), 1), weight, bias, eps);
}

}  // namespace stepgrad
