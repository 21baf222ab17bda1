#include <algorithm>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/joining.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

enum class PadMode : int64_t { constant, reflect, replicate, circular };
constexpr std::array<std::string_view, 4> pad_modes{"constant", "reflect", "replicate", "circular"};

/// Its strides are negative, so it must not reach a user.
Tensor reversed_view(const Tensor& x, int axis) {
  Layout layout = x.impl().layout;
  if (x.numel() > 0) layout.offset += (x.size(axis) - 1) * x.strides()[axis];
  layout.strides[axis] = -x.strides()[axis];
  return with_layout(x, layout);
}

Shape negated(Shape amounts) {
  for (int64_t& amount : amounts) amount = -amount;
  return amounts;
}

/// Without a value, the padding is left unset.
Tensor pad_constant(const Tensor& x, const Shape& amounts, std::optional<Scalar> value) {
  Shape shape = x.shape();
  for (int i = 0; i < amounts.size(); ++i) shape[x.dim() - 1 - i / 2] += amounts[i];
  Tensor result = empty_in_order(shape, memory_order(x.shape(), x.strides()), x.dtype());
  if (value) fill_elements(result, *value);
  Tensor from = x;
  Tensor to = result;
  for (int i = 0; i < amounts.size(); i += 2) {
    const int axis = x.dim() - 1 - i / 2;
    const int64_t cropped = std::max<int64_t>(-amounts[i], 0);
    const int64_t added = std::max<int64_t>(amounts[i], 0);
    from = from.slice(axis, {cropped, x.size(axis) + std::min<int64_t>(amounts[i + 1], 0)});
    to = to.slice(axis, {added, added + from.size(axis)});
  }
  copy_elements(to, from);
  return result;
}

/// A stretch of padding along one axis of the padded tensor, and the stretch that it repeats.
struct Border {
  int axis;
  int64_t start, length, source_start;
  PadMode mode;

  Tensor source(const Tensor& padded) const {
    return padded.narrow(axis, source_start, mode == PadMode::replicate ? 1 : length);
  }
  Tensor padding(const Tensor& padded) const { return padded.narrow(axis, start, length); }
  /// Either of the two, running in the direction of the other.
  Tensor aligned(const Tensor& part) const {
    return mode == PadMode::reflect ? reversed_view(part, axis) : part;
  }
};

/// No amount is negative.
std::vector<Border> borders_of(const Tensor& x, const Shape& amounts, PadMode mode) {
  std::vector<Border> borders;
  for (int i = 0; i < amounts.size(); i += 2) {
    const int axis = x.dim() - 1 - i / 2;
    const int64_t n = x.size(axis), before = amounts[i], after = amounts[i + 1], end = before + n;
    const int64_t reach = mode == PadMode::reflect ? n - 1 : n;
    STEPGRAD_CHECK(n > 0 && (mode == PadMode::replicate || std::max(before, after) <= reach),
                   ValueError,
                   "pad: axis {} of shape {} is too short for {} padding of ({}, {}); pad less",
                   axis, to_string(x.shape()), pad_modes[static_cast<int>(mode)], before, after);
    using Pair = std::pair<int64_t, int64_t>;
    const Pair sources = mode == PadMode::reflect     ? Pair{before + 1, end - 1 - after}
                         : mode == PadMode::replicate ? Pair{before, end - 1}
                                                      : Pair{n, before};
    if (before > 0) borders.push_back({axis, 0, before, sources.first, mode});
    if (after > 0) borders.push_back({axis, end, after, sources.second, mode});
  }
  return borders;
}

/// Pads first and crops after, because padding may repeat what the other end loses.
Tensor pad_from_itself(Op& op, const Tensor& x, const Shape& amounts, PadMode mode) {
  Shape added = amounts, cropped = amounts;
  for (int i = 0; i < amounts.size(); ++i) (amounts[i] < 0 ? added : cropped)[i] = 0;
  std::vector<Border> borders = borders_of(x, added, mode);
  Tensor result = pad_constant(x.detach(), added, {});
  for (const Border& border : borders)
    copy_elements(border.padding(result), border.aligned(border.source(result)));
  if (added != amounts) result = pad_constant(result, cropped, {});
  return op.finish(std::move(result), [=, borders = std::move(borders)](const Tensor& grad) {
    const Tensor total = added == amounts ? grad.clone() : pad_constant(grad, negated(cropped), 0);
    for (auto border = borders.rbegin(); border != borders.rend(); ++border) {
      const Tensor sum = border->source(total);
      Tensor share = border->aligned(border->padding(total));
      if (mode == PadMode::replicate) share = fold(Fold::sum, share, {border->axis});
      compute_into(sum, Formula::add, {sum, share}, sum.dtype());
    }
    return Gradients{pad_constant(total, negated(added), {})};
  });
}

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  STEPGRAD_CHECK(!tensors.empty(), ValueError, "cat: got no tensors, expected at least one");
  const Tensor* largest = tensors.data();
  const int axis = wrap_axis("cat", dim, largest->dim());
  Shape shape = largest->shape();
  DType dtype = bool_;
  std::vector<int64_t> sizes;
  shape[axis] = 0;
  for (const Tensor& x : tensors) {
    Shape expected = shape;
    expected[axis] = x.shape()[axis];
    STEPGRAD_CHECK(x.shape() == expected, ValueError,
                   "cat: got shapes {} and {}, expected them to differ only along axis {}",
                   to_string(tensors[0].shape()), to_string(x.shape()), axis);
    shape[axis] += sizes.emplace_back(x.shape()[axis]);
    dtype = promote_types(dtype, x.dtype());
    if (x.numel() > largest->numel()) largest = &x;
  }
  Op op("cat", tensors, {{"dim", axis}});
  Tensor result = empty_in_order(shape, memory_order(shape, largest->strides()), dtype);
  const auto parts = split_with_sizes(result, sizes, axis);
  for (size_t i = 0; i < parts.size(); ++i) copy_elements(parts[i], tensors[i]);
  return op.finish(std::move(result),
                   [=](const Tensor& grad) { return split_with_sizes(grad, sizes, axis); });
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  STEPGRAD_CHECK(!tensors.empty(), ValueError, "stack: got no tensors, expected at least one");
  const int axis = wrap_axis("stack", dim, tensors[0].dim() + 1);
  // Not an op of its own, so that it converts to integers as its parts do.
  std::vector<Tensor> slices;
  slices.reserve(tensors.size());
  for (const Tensor& x : tensors) {
    STEPGRAD_CHECK(x.shape() == tensors[0].shape(), ValueError,
                   "stack: got shapes {} and {}, expected them all equal; use cat or pad",
                   to_string(tensors[0].shape()), to_string(x.shape()));
    slices.push_back(x.unsqueeze(axis));
  }
  return cat(slices, axis);
}

std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<int64_t>& sizes,
                                     int64_t dim) {
  const int64_t length = x.shape()[wrap_axis("split", dim, x.dim())];
  int64_t total = 0;
  for (const int64_t size : sizes) total += size < 0 || size > length ? length + 1 : size;
  STEPGRAD_CHECK(total == length, ValueError,
                 "split: the sizes must be 0 or more and add up to {}, as axis {} of shape {} does",
                 length, dim, to_string(x.shape()));
  std::vector<Tensor> parts;
  parts.reserve(sizes.size());
  int64_t start = 0;
  for (const int64_t size : sizes)
    parts.push_back(x.narrow(dim, std::exchange(start, start + size), size));
  return parts;
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim) {
  STEPGRAD_CHECK(size > 0, ValueError, "split: got size {}, expected 1 or more", size);
  const int64_t length = x.shape()[wrap_axis("split", dim, x.dim())];
  std::vector<int64_t> sizes(length / size, size);
  if (length % size != 0 || length == 0) sizes.push_back(length % size);
  return split_with_sizes(x, sizes, dim);
}

std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  STEPGRAD_CHECK(chunks > 0, ValueError, "chunk: got {} chunks, expected 1 or more", chunks);
  const int64_t length = x.shape()[wrap_axis("chunk", dim, x.dim())];
  if (length == 0) return split_with_sizes(x, std::vector<int64_t>(chunks), dim);
  return split(x, ceil_div(length, std::min(chunks, length)), dim);
}

Tensor pad(const Tensor& x, const Shape& amounts, std::string_view mode, Scalar value) {
  const int64_t mode_index =
      std::find(pad_modes.begin(), pad_modes.end(), mode) - pad_modes.begin();
  STEPGRAD_CHECK(mode_index < std::ssize(pad_modes), ValueError,
                 "pad: got mode '{}', expected constant, reflect, replicate or circular", mode);
  STEPGRAD_CHECK(amounts.size() % 2 == 0 && amounts.size() <= 2 * x.dim(), ValueError,
                 "pad: got amounts {} for shape {}, expected a pair for each of some last axes",
                 to_string(amounts), to_string(x.shape()));
  for (int i = 0; i < amounts.size(); ++i) {
    const int64_t length = x.size(-1 - i / 2);
    STEPGRAD_CHECK(amounts[i] >= -length && amounts[i] < (int64_t{1} << 48) &&
                       (i % 2 == 0 || amounts[i - 1] + amounts[i] >= -length),
                   ValueError, "pad: amounts {} leave shape {} no valid size; crop or pad less",
                   to_string(amounts), to_string(x.shape()));
  }
  Op op("pad", {x}, {{"pad", amounts}, {"mode", mode_index}, {"value", value.to<double>()}});
  const auto kind = static_cast<PadMode>(mode_index);
  if (kind != PadMode::constant) return pad_from_itself(op, x, amounts, kind);
  return op.finish(pad_constant(x, amounts, value), [amounts](const Tensor& grad) {
    return Gradients{pad_constant(grad, negated(amounts), 0)};
  });
}

Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims) {
  STEPGRAD_CHECK(shifts.size() == std::max(dims.size(), 1), ValueError,
                 "roll: got shifts {} for axes {}, expected one shift for each axis",
                 to_string(shifts), to_string(dims));
  Shape axes;
  for (const int64_t dim : dims) axes.push_back(wrap_axis("roll", dim, x.dim()));
  Op op("roll", {x}, {{"shifts", Shape(shifts)}, {"dims", axes}});
  if (axes.empty()) return op.finish(roll(x.flatten(), shifts, 0).reshape(x.shape()));
  Tensor result = x.detach();
  Dims back;
  for (int i = 0; i < axes.size(); ++i) {
    const int64_t length = std::max<int64_t>(x.size(axes[i]), 1);
    const int64_t cut = (length - shifts[i] % length) % length;
    result = cat({result.slice(axes[i], {cut}), result.slice(axes[i], {0, cut})}, axes[i]);
    back.push_back(cut);
  }
  return op.finish(std::move(result),
                   [=](const Tensor& grad) { return Gradients{roll(grad, back, axes)}; });
}

Tensor flip(const Tensor& x, const Dims& dims) {
  Tensor backwards = x;
  Shape axes;
  for (const int64_t dim : dims) {
    const int axis = wrap_axis("flip", dim, x.dim());
    STEPGRAD_CHECK(std::count(axes.begin(), axes.end(), axis) == 0, ValueError,
                   "flip: got axes {}, expected each at most once", to_string(dims));
    axes.push_back(axis);
    backwards = reversed_view(backwards, axis);
  }
  Op op("flip", {x}, {{"dims", axes}});
  Tensor result = empty_like(x);
  copy_elements(result, backwards);
  return op.finish(std::move(result),
                   [axes](const Tensor& grad) { return Gradients{flip(grad, axes)}; });
}

}  // namespace stepgrad
