#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/cumsum.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/joining.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/support/xtensor_headers.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

constexpr int64_t columns_at_once = 256;

/// Running sums down `width` adjacent columns, whose rows lie `step` apart.
void sum_columns(float* out, const float* in, int64_t rows, int64_t step, int64_t width) {
  if (width == 1) {  // The sum stays in a register.
    double sum = 0;
    for (int64_t i = 0; i != rows * step; i += step) out[i] = static_cast<float>(sum += in[i]);
    return;
  }
  std::array<double, columns_at_once> sums;  // NOLINT(*-member-init): only `width` are used.
  std::fill_n(sums.begin(), width, 0);
  for (; rows > 0; --rows, in += step, out += step) {
    for (int64_t i = 0; i < width; ++i) out[i] = static_cast<float>(sums[i] += in[i]);
  }
}

Tensor float_sums(const Tensor& x, int axis, bool backwards) {
  const Lines lines = lines_along(x, axis);
  Tensor result = empty_like(x);
  const auto* in = x.data<float>();
  auto* out = result.mutable_data<float>();
  const int64_t tiles = ceil_div(lines.inner, columns_at_once);
  const int64_t cost = 4 * lines.length * std::min(lines.inner, columns_at_once);
  parallel_for(lines.outer * tiles, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t row = item / tiles * lines.length + (backwards ? lines.length - 1 : 0);
      const int64_t column = item % tiles * columns_at_once;
      const int64_t start = row * lines.inner + column;
      sum_columns(out + start, in + start, lines.length, backwards ? -lines.inner : lines.inner,
                  std::min(columns_at_once, lines.inner - column));
    }
  });
  return result;
}

/// Overwrites a dense tensor with its running sums.
template <class T>
void accumulate(const Tensor& x, const Lines& lines) {
  const std::array shape{static_cast<size_t>(lines.outer), static_cast<size_t>(lines.length),
                         static_cast<size_t>(lines.inner)};
  auto values = xt::adapt(x.mutable_data<T>(), x.numel(), xt::no_ownership(), shape);
  const auto sums = xt::cumsum(values, 1);
  std::copy(sums.storage().begin(), sums.storage().end(), values.data());
}

Tensor running_sums(const Tensor& x, int axis, bool backwards) {
  if (x.dtype() == float32 && x.numel() > 0) return float_sums(densified(x), axis, backwards);
  if (backwards && x.dim() > 0) return flip(running_sums(flip(x, axis), axis, false), axis);
  const bool real = is_floating_point(x.dtype());
  Tensor sums = empty_like(x, real ? x.dtype() : int64);
  copy_elements(sums, x);
  const Lines lines = lines_along(sums, axis);
  if (x.numel() > 0 && lines.length > 1)
    (real ? accumulate<double> : accumulate<int64_t>)(sums, lines);
  return sums;
}

}  // namespace

Tensor cumsum(const Tensor& x, int64_t dim) {
  const int axis = wrap_axis("cumsum", dim, std::max(x.dim(), 1));
  Op op("cumsum", {x}, {{"dim", axis}});
  return op.finish(running_sums(x, axis, false), [axis](const Tensor& grad) {
    return Gradients{running_sums(grad, axis, true)};
  });
}

}  // namespace stepgrad
