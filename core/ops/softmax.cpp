#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/kernels/rows.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/softmax.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

constexpr int64_t cost_per_element = 8;

Tensor forward(const Tensor& x, int axis, bool logarithm) {
  const NoGrad no_grad;
  const Lines lines = lines_along(x, axis);
  if (x.numel() == 0) return empty_like(x);
  if (x.dtype() != float32 || lines.inner != 1) {
    const Tensor shifted = x - amax(x, axis, true);
    const Tensor weights = exp(shifted);
    const Tensor total = sum(weights, axis, true);
    return logarithm ? shifted - log(total) : weights / total;
  }
  Tensor y = empty_like(x);
  const auto* in = x.data<float>();
  auto* out = y.mutable_data<float>();
  const int64_t n = lines.length;
  parallel_for(lines.outer, n * cost_per_element, [&](int64_t begin, int64_t end) {
    kernels<RowKernels>().softmax(out + begin * n, in + begin * n, end - begin, n, logarithm);
  });
  return y;
}

Tensor backward(const Tensor& y, const Tensor& grad, int axis, bool logarithm) {
  const Lines lines = lines_along(y, axis);
  if (y.numel() == 0) return grad;
  if (y.dtype() != float32 || lines.inner != 1) {
    Tensor dx = logarithm ? exp(y) : y * grad;
    const Tensor total = -sum(logarithm ? grad : dx, axis, true);
    compute_into(dx, Formula::mul_add, {logarithm ? dx : y, total, logarithm ? grad : dx},
                 dx.dtype());
    return dx;
  }
  const Tensor dy = in_order_of(grad, y);
  Tensor dx = empty_like(y);
  const auto* values = y.data<float>();
  const auto* in = dy.data<float>();
  auto* out = dx.mutable_data<float>();
  const int64_t n = lines.length;
  parallel_for(lines.outer, n * cost_per_element, [&](int64_t begin, int64_t end) {
    kernels<RowKernels>().softmax_backward(out + begin * n, values + begin * n, in + begin * n,
                                           end - begin, n, logarithm);
  });
  return dx;
}

Tensor softmax_op(const char* name, const Tensor& x, int64_t dim, bool logarithm) {
  require_floating(name, x);
  const int axis = wrap_axis(name, dim, std::max(x.dim(), 1));
  Op op(name, {x}, {{"dim", axis}});
  Tensor y = forward(densified(x), axis, logarithm);
  const Saved saved(y);
  return op.finish(std::move(y), [=](const Tensor& grad) {
    return Gradients{backward(*saved, grad, axis, logarithm)};
  });
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim) { return softmax_op("softmax", x, dim, false); }
Tensor log_softmax(const Tensor& x, int64_t dim) { return softmax_op("log_softmax", x, dim, true); }

}  // namespace stepgrad
