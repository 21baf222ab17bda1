#include <algorithm>
#include <cmath>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

/// The geometry of one reduction, in both directions.
struct Reduction {
  Reduction(const char* name, const Tensor& x, const Dims& dims, bool keepdim)
      : name(name),
        keepdim(keepdim),
        whole(x.shape()),
        order(memory_order(whole, x.strides())),
        kept(whole) {
    std::array<bool, max_rank> chosen{};
    for (const int64_t dim : dims) {
      STEPGRAD_CHECK(!std::exchange(chosen[wrap_axis(name, dim, std::max(x.dim(), 1))], true),
                     ValueError, "{}: got axes {}, expected each at most once", name,
                     to_string(dims));
    }
    for (int axis = 0; axis < x.dim(); ++axis) {
      if (!dims.empty() && !chosen[axis]) continue;
      axes.push_back(axis);
      count *= std::exchange(kept[axis], 1);
    }
  }

  Attributes attributes(Attributes others = {}) const {
    others.insert(others.end(), {{"dims", axes}, {"keepdim", int64_t{keepdim}}});
    return others;
  }

  /// Drops the reduced axes of a new tensor of shape `kept`, unless they are to stay.
  Tensor shaped(Tensor result) const {
    Layout& layout = result.impl().layout;
    for (int i = axes.size() - 1; i >= 0 && !keepdim; --i) {
      layout.shape.erase(static_cast<int>(axes[i]));
      layout.strides.erase(static_cast<int>(axes[i]));
    }
    return result;
  }

  /// Repeats a gradient along the reduced axes, in the input's memory order.
  Tensor spread(const Tensor& grad) const {
    Tensor result = empty_in_order(whole, order, grad.dtype());
    copy_elements(result, grad.reshape(kept));
    return result;
  }

  void require_elements() const {
    STEPGRAD_CHECK(
        count > 0, ValueError,
        "{}: axes {} of shape {} are empty, and nothing has no extreme; test numel() first", name,
        to_string(axes), to_string(whole));
  }

  const char* name;
  bool keepdim;
  Shape whole, order, kept, axes;
  int64_t count = 1;  ///< Elements for each result.
};

/// `body` computes the reduction, with the reduced axes kept; `slope` gets the input and that
/// result, and gives the derivative of the result by each element.
template <class Body, class Slope>
Tensor reduce(const Reduction& r, const Tensor& x, Attributes attributes, Body body, Slope slope) {
  Op op(r.name, {x}, r.attributes(std::move(attributes)));
  Tensor y;
  {
    const NoGrad no_grad;
    y = body();
  }
  auto backward = [r, slope, x = Saved(x), y = Saved(y)](const Tensor& grad) {
    return Gradients{slope(*x, *y) * grad.reshape(r.kept)};
  };
  return op.finish(r.shaped(std::move(y)), std::move(backward));
}

/// 1/n at the n places where `x` equals its extreme `y`.
Tensor share_of_extreme(const Tensor& x, const Tensor& y, const Shape& axes) {
  const Tensor chosen = compute(Formula::eq, {x, y});
  return chosen / fold(Fold::sum, chosen, axes);
}

Tensor extreme(Fold kind, const Reduction& r, const Tensor& x) {
  r.require_elements();
  return reduce(
      r, x, {}, [&] { return fold(kind, x, r.axes).to(x.dtype()); },
      [axes = r.axes](const Tensor& x, const Tensor& y) { return share_of_extreme(x, y, axes); });
}

Tensor deviation(const char* name, bool root, const Tensor& x, const Dims& dims,
                 const VarianceOptions& options) {
  require_floating(name, x);
  const Reduction r(name, x, dims, options.keepdim);
  const double freedom = std::max(static_cast<double>(r.count) - options.correction, 0.0);
  const auto centered = [axes = r.axes](const Tensor& x) { return x - mean(x, axes, true); };
  return reduce(
      r, x, {{"correction", options.correction}},
      [&] {
        const Tensor variance = fold(Fold::sum_of_squares, centered(x), r.axes) / freedom;
        return root ? sqrt(variance) : variance;
      },
      [=](const Tensor& x, const Tensor& y) {
        return root ? centered(x) * where(y == 0, 0, 1 / (y * freedom))
                    : centered(x) * (2 / freedom);
      });
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  const Reduction r("sum", x, dims, keepdim);
  Op op("sum", {x}, r.attributes());
  return op.finish(r.shaped(fold(Fold::sum, x, r.axes)),
                   [r](const Tensor& grad) { return Gradients{r.spread(grad)}; });
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  require_floating("mean", x);
  const Reduction r("mean", x, dims, keepdim);
  Op op("mean", {x}, r.attributes());
  return op.finish(r.shaped(fold(Fold::sum, x, r.axes) / r.count),
                   [r](const Tensor& grad) { return Gradients{r.spread(grad / r.count)}; });
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  STEPGRAD_CHECK(broadcast_shapes("sum_to", shape, x.shape()) == x.shape(), ValueError,
                 "sum_to: got shape {}, expected one that broadcasts to {}", to_string(shape),
                 to_string(x.shape()));
  Op op("sum_to", {x}, {{"shape", shape}});
  Shape axes;
  for (int axis = 0, added = x.dim() - shape.size(); axis < x.dim(); ++axis) {
    if (axis < added || shape[axis - added] == 1) axes.push_back(axis);
  }
  return op.finish(fold(Fold::sum, x, axes).reshape(shape),
                   [from = x.shape()](const Tensor& grad) { return Gradients{grad.expand(from)}; });
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim) {
  const Reduction r("prod", x, dims, keepdim);
  return reduce(
      r, x, {}, [&] { return fold(Fold::prod, x, r.axes); },
      [axes = r.axes](const Tensor& x, const Tensor& /*y*/) {
        // The product of the other elements, without dividing by zero.
        const Tensor is_zero = compute(Formula::eq, {x, scalar_tensor(0)});
        const Tensor nonzero = x + is_zero;
        const Tensor others = fold(Fold::prod, nonzero, axes) / nonzero;
        return where(fold(Fold::sum, is_zero, axes) > is_zero, 0, others);
      });
}

Tensor amax(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme(Fold::max, {"amax", x, dims, keepdim}, x);
}
Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme(Fold::min, {"amin", x, dims, keepdim}, x);
}

Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  const Reduction r("any", x, dims, keepdim);
  Op op("any", {x}, r.attributes());
  return op.finish(r.shaped(fold(Fold::max, x.to(bool_), r.axes)));
}

Tensor all(const Tensor& x, const Dims& dims, bool keepdim) {
  const Reduction r("all", x, dims, keepdim);
  Op op("all", {x}, r.attributes());
  return op.finish(r.shaped(fold(Fold::min, x.to(bool_), r.axes)));
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  require_floating("logsumexp", x);
  const Reduction r("logsumexp", x, dims, keepdim);
  return reduce(
      r, x, {},
      [&] {
        const Tensor largest = fold(Fold::max, x, r.axes);
        const Tensor shift = where(isfinite(largest), largest, 0);
        return log(fold(Fold::sum, exp(x - shift), r.axes)) + shift;
      },
      [](const Tensor& x, const Tensor& y) { return exp(x - y); });
}

Tensor norm(const Tensor& x, double p, const Dims& dims, bool keepdim) {
  require_floating("norm", x);
  const Reduction r("norm", x, dims, keepdim);
  if (p < 0) r.require_elements();
  return reduce(
      r, x, {{"p", p}},
      [&] {
        if (std::isinf(p)) return fold(p > 0 ? Fold::max : Fold::min, abs(x), r.axes);
        if (p == 0) return fold(Fold::sum, x != 0, r.axes).to(x.dtype());
        if (p == 2) return sqrt(fold(Fold::sum_of_squares, x, r.axes));
        return pow(fold(Fold::sum, pow(abs(x), p), r.axes), 1 / p);
      },
      [p, axes = r.axes](const Tensor& x, const Tensor& y) {
        if (std::isinf(p)) return sign(x) * share_of_extreme(abs(x), y, axes);
        if (p == 0 || p == 1) return sign(x) * p;
        if (p == 2) return x * where(y == 0, 0, 1 / y);
        return where(x == 0, 0, sign(x) * pow(abs(x) / y, p - 1));
      });
}

Tensor var(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return deviation("var", false, x, dims, options);
}
Tensor stddev(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return deviation("std", true, x, dims, options);
}

}  // namespace stepgrad
