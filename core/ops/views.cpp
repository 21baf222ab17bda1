// Ops that only give memory another layout.
#include <algorithm>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/fusion/among_zeros.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

/// Fills in a size of -1, and checks the number of elements.
Shape resolve_shape(const char* op, const Shape& from, const Shape& wanted) {
  Shape shape = wanted;
  auto* unknown = std::find(shape.begin(), shape.end(), -1);
  if (unknown != shape.end()) *unknown = 1;
  const bool sizes_valid = std::all_of(shape.begin(), shape.end(), [](auto n) { return n >= 0; });
  if (sizes_valid) dense_strides(shape, MemoryFormat::contiguous);
  const bool solvable = sizes_valid && (unknown == shape.end() || shape.numel() > 0);
  if (solvable && unknown != shape.end()) *unknown = from.numel() / shape.numel();
  STEPGRAD_CHECK(solvable && shape.numel() == from.numel(), ValueError,
                 "{}: cannot turn shape {} into {}; the sizes must multiply to {}, and at most one "
                 "may be -1",
                 op, to_string(from), to_string(wanted), from.numel());
  return shape;
}

/// Strides that walk the same elements in the same order under a new shape, if there are any.
std::optional<Shape> strides_for_view(const Layout& old, const Shape& shape) {
  Shape strides = dense_strides(shape, MemoryFormat::contiguous);
  if (shape.numel() == 0) return strides;
  // From the last axis, each new axis takes its elements from a stretch of evenly spaced ones.
  int next_old = old.shape.size() - 1;
  int64_t available = 1;
  int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    for (; available % shape[axis] != 0; --next_old) {
      if (old.shape[next_old] == 1) continue;
      if (available == 1) step = old.strides[next_old];
      if (old.strides[next_old] != step * available) return {};
      available *= old.shape[next_old];
    }
    strides[axis] = step;
    step *= shape[axis];
    available /= shape[axis];
  }
  return strides;
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape) const {
  const Shape target = resolve_shape("reshape", this->shape(), shape);
  Op op("reshape", {*this}, {{"shape", target}});
  Tensor source = *this;
  auto strides = strides_for_view(impl().layout, target);
  if (!strides) {
    source = in_format(*this, MemoryFormat::contiguous);
    strides = strides_for_view(source.impl().layout, target);
  }
  return op.finish(
      with_layout(source, {target, *strides, source.impl().layout.offset}),
      [from = this->shape()](const Tensor& grad) { return Gradients{grad.reshape(from)}; });
}

Tensor Tensor::view(const Shape& shape) const {
  STEPGRAD_CHECK(strides_for_view(impl().layout, resolve_shape("view", this->shape(), shape)),
                 ValueError,
                 "view: shape {} with strides {} cannot be seen as {} without a copy; use reshape",
                 to_string(this->shape()), to_string(strides()), to_string(shape));
  return reshape(shape);
}

Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  const int first = wrap_axis("flatten", start_dim, std::max(dim(), 1));
  const int last = wrap_axis("flatten", end_dim, std::max(dim(), 1));
  STEPGRAD_CHECK(first <= last, ValueError, "flatten: start_dim {} comes after end_dim {}",
                 start_dim, end_dim);
  if (dim() == 0) return reshape({1});
  Shape target = shape();
  target[first] = shape().slice(first, last + 1).numel();
  for (int axis = last; axis > first; --axis) target.erase(axis);
  return reshape(target);
}

Tensor Tensor::squeeze() const {
  Shape target;
  for (const int64_t size : shape()) {
    if (size != 1) target.push_back(size);
  }
  return reshape(target);
}

Tensor Tensor::squeeze(int64_t dim) const {
  const int axis = wrap_axis("squeeze", dim, std::max(this->dim(), 1));
  Shape target = shape();
  if (target[axis] == 1) target.erase(axis);
  return reshape(target);
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  Shape target = shape();
  target.insert(wrap_axis("unsqueeze", dim, this->dim() + 1), 1);
  return reshape(target);
}

Tensor Tensor::permute(const Shape& dims) const {
  STEPGRAD_CHECK(dims.size() == dim(), ValueError,
                 "permute: got axes {} for shape {}, expected each axis once", to_string(dims),
                 to_string(shape()));
  Layout layout = impl().layout;
  Shape order = dims;
  Shape inverse = Shape::filled(dim(), -1);
  for (int i = 0; i < dim(); ++i) {
    order[i] = wrap_axis("permute", dims[i], dim());
    STEPGRAD_CHECK(inverse[order[i]] < 0, ValueError,
                   "permute: got axes {}, expected each axis once", to_string(dims));
    inverse[order[i]] = i;
    layout.shape[i] = shape()[order[i]];
    layout.strides[i] = strides()[order[i]];
  }
  Op op("permute", {*this}, {{"dims", order}});
  return op.finish(with_layout(*this, layout),
                   [inverse](const Tensor& grad) { return Gradients{grad.permute(inverse)}; });
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  Shape order = Shape::range(0, dim());
  std::swap(order[wrap_axis("transpose", dim0, dim())], order[wrap_axis("transpose", dim1, dim())]);
  return permute(order);
}

Tensor Tensor::t() const {
  STEPGRAD_CHECK(dim() <= 2, ValueError, "t: got shape {}, expected at most 2 axes; use transpose",
                 to_string(shape()));
  return dim() == 2 ? transpose(0, 1) : *this;
}

Tensor Tensor::expand(const Shape& shape) const {
  Shape target = shape;
  const int added = target.size() - dim();
  for (int axis = std::max(added, 0); axis < target.size(); ++axis) {
    if (target[axis] == -1) target[axis] = this->shape()[axis - added];
  }
  dense_strides(target, MemoryFormat::contiguous);
  STEPGRAD_CHECK(broadcast_shapes("expand", this->shape(), target) == target, ValueError,
                 "expand: cannot turn shape {} into {}; only axes of size 1 can grow",
                 to_string(this->shape()), to_string(shape));
  Op op("expand", {*this}, {{"shape", target}});
  const Layout layout{target, broadcast_strides(this->shape(), strides(), target),
                      impl().layout.offset};
  return op.finish(with_layout(*this, layout), [](const Tensor& grad) { return Gradients{grad}; });
}

Tensor Tensor::slice(int64_t dim, const Slice& slice) const {
  const int axis = wrap_axis("slice", dim, this->dim());
  STEPGRAD_CHECK(slice.step > 0, ValueError, "slice: got step {}, expected 1 or more; use flip",
                 slice.step);
  const int64_t length = shape()[axis];
  const auto bound = [&](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + length : i, 0, length);
  };
  const int64_t start = bound(slice.start.value_or(0));
  const int64_t stop = std::max(start, bound(slice.stop.value_or(length)));
  const int64_t step = std::min(slice.step, std::max<int64_t>(length, 1));
  Op op("slice", {*this}, {{"dim", axis}, {"start", start}, {"stop", stop}, {"step", step}});
  Layout layout = impl().layout;
  if (start < stop) layout.offset += start * layout.strides[axis];
  layout.shape[axis] = (stop - start + step - 1) / step;
  layout.strides[axis] *= step;
  return op.finish(with_layout(*this, layout), [=, whole = impl().layout](const Tensor& grad) {
    const Shape order = memory_order(whole.shape, whole.strides);
    if (step == 1 && grad.dtype() == float32 && grad.numel() > 0)
      return Gradients{among_zeros(in_order(grad, order), whole.shape, order, axis, start)};
    const Tensor full = empty_in_order(whole.shape, order, grad.dtype());
    full.zero_().slice(axis, {start, stop, step}).copy_(grad);
    return Gradients{full};
  });
}

Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  const int64_t available = shape()[wrap_axis("narrow", dim, this->dim())];
  const int64_t first = start < 0 ? start + available : start;
  STEPGRAD_CHECK(first >= 0 && length >= 0 && length <= available - first, IndexError,
                 "narrow: {} elements from {} do not fit axis {} of shape {}", length, start, dim,
                 to_string(shape()));
  return slice(dim, {first, first + length});
}

Tensor Tensor::select(int64_t dim, int64_t index) const {
  const int64_t length = shape()[wrap_axis("select", dim, this->dim())];
  STEPGRAD_CHECK(index >= -length && index < length, IndexError,
                 "select: index {} is out of range for axis {} of shape {}", index, dim,
                 to_string(shape()));
  return narrow(dim, index, 1).squeeze(dim);
}

Tensor Tensor::operator[](std::initializer_list<Index> indices) const {
  STEPGRAD_CHECK(static_cast<int>(indices.size()) <= dim(), IndexError,
                 "index: got {} indices for shape {}, expected at most {}", indices.size(),
                 to_string(shape()), dim());
  Tensor result = *this;
  int axis = 0;
  for (const Index& index : indices) {
    result =
        index.position ? result.select(axis, *index.position) : result.slice(axis++, index.slice);
  }
  return result;
}

}  // namespace stepgrad
