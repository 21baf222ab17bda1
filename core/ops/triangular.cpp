#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/joining.hpp>
#include <stepgrad/core/ops/triangular.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/xtensor_headers.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

Tensor triangle(const char* name, const Tensor& x, int64_t diagonal, bool upper) {
  STEPGRAD_CHECK(x.dim() >= 2, ValueError, "{}: got shape {}, expected at least 2 axes", name,
                 to_string(x.shape()));
  Op op(name, {x}, {{"diagonal", diagonal}});
  const int64_t rows = x.size(-2);
  const int64_t shift = std::clamp(diagonal, -rows, x.size(-1));
  const Tensor edge = arange(shift, rows + shift).unsqueeze(1);
  const Tensor column = arange(x.size(-1));
  return op.finish(where(upper ? column >= edge : column <= edge, x, false));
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

}  // namespace

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle("tril", x, diagonal, false); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle("triu", x, diagonal, true); }

Tensor cumsum(const Tensor& x, int64_t dim) {
  const int axis = wrap_axis("cumsum", dim, std::max(x.dim(), 1));
  Op op("cumsum", {x}, {{"dim", axis}});
  const bool real = is_floating_point(x.dtype());
  const Tensor sums = empty_like(x, real ? float64 : int64);
  copy_elements(sums, x);
  const Lines lines = lines_along(sums, axis);
  if (x.numel() > 0 && lines.length > 1)
    (real ? accumulate<double> : accumulate<int64_t>)(sums, lines);
  return op.finish(real ? sums.to(x.dtype()) : sums, [axis](const Tensor& grad) {
    return Gradients{grad.dim() == 0 ? grad : flip(cumsum(flip(grad, axis), axis), axis)};
  });
}

}  // namespace stepgrad
