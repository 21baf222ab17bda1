#include <algorithm>
#include <numeric>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/indexing.hpp>
#include <stepgrad/core/ops/joining.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

enum class PadMode : int64_t { constant, reflect, replicate, circular };
constexpr std::array<std::string_view, 4> pad_modes{"constant", "reflect", "replicate", "circular"};

Tensor pad_constant(const Tensor& x, const Shape& amounts, Scalar value) {
  Shape shape = x.shape();
  for (int i = 0; i < amounts.size(); ++i) shape[x.dim() - 1 - i / 2] += amounts[i];
  Tensor result = empty_in_order(shape, memory_order(x.shape(), x.strides()), x.dtype());
  fill_elements(result, value);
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

/// For each place along the padded axis, the place in `x` that it repeats.
std::vector<int64_t> pad_sources(const Tensor& x, int axis, int64_t before, int64_t after,
                                 PadMode mode) {
  const int64_t n = x.size(axis);
  const int64_t reach = mode == PadMode::reflect ? n - 1 : n;
  STEPGRAD_CHECK(n > 0 && (mode == PadMode::replicate || std::max(before, after) <= reach),
                 ValueError,
                 "pad: axis {} of shape {} is too short for {} padding of ({}, {}); pad less", axis,
                 to_string(x.shape()), pad_modes[static_cast<int>(mode)], before, after);
  std::vector<int64_t> sources(before + n + after);
  std::iota(sources.begin(), sources.end(), -before);
  std::transform(sources.begin(), sources.end(), sources.begin(), [=](int64_t i) {
    if (i >= 0 && i < n) return i;
    if (mode == PadMode::replicate) return std::clamp<int64_t>(i, 0, n - 1);
    return mode == PadMode::circular ? (i + n) % n : reach - std::abs(reach - std::abs(i));
  });
  return sources;
}

/// One lookup, with the padded axes flattened into one.
Tensor pad_from_itself(const Tensor& x, const Shape& amounts, PadMode mode) {
  const int first = x.dim() - amounts.size() / 2;
  Shape shape = x.shape();
  Tensor index = zeros({1}, int64);
  for (int axis = first; axis < x.dim(); ++axis) {
    const int pair = 2 * (x.dim() - 1 - axis);
    const auto sources = pad_sources(x, axis, amounts[pair], amounts[pair + 1], mode);
    shape[axis] = std::ssize(sources);
    index = index.reshape({index.numel(), 1}) * x.size(axis) + tensor(sources);
  }
  return index_select(x.flatten(first), first, index.flatten()).reshape(shape);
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
  Shape undo = amounts;
  for (int i = 0; i < amounts.size(); ++i) {
    const int64_t length = x.size(-1 - i / 2);
    STEPGRAD_CHECK(amounts[i] >= -length && amounts[i] < (int64_t{1} << 48) &&
                       (i % 2 == 0 || amounts[i - 1] + amounts[i] >= -length),
                   ValueError, "pad: amounts {} leave shape {} no valid size; crop or pad less",
                   to_string(amounts), to_string(x.shape()));
    undo[i] = -amounts[i];
  }
  Op op("pad", {x}, {{"pad", amounts}, {"mode", mode_index}, {"value", value.to<double>()}});
  if (static_cast<PadMode>(mode_index) == PadMode::constant) {
    return op.finish(pad_constant(x, amounts, value),
                     [undo](const Tensor& grad) { return Gradients{pad_constant(grad, undo, 0)}; });
  }
  return op.finish(amounts.empty() ? x.clone()
                                   : pad_from_itself(x, amounts, static_cast<PadMode>(mode_index)));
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
  Layout backwards = x.impl().layout;
  Shape axes;
  for (const int64_t dim : dims) {
    const int axis = wrap_axis("flip", dim, x.dim());
    STEPGRAD_CHECK(std::count(axes.begin(), axes.end(), axis) == 0, ValueError,
                   "flip: got axes {}, expected each at most once", to_string(dims));
    axes.push_back(axis);
    if (x.numel() > 0) backwards.offset += (x.size(axis) - 1) * x.strides()[axis];
    backwards.strides[axis] = -x.strides()[axis];
  }
  Op op("flip", {x}, {{"dims", axes}});
  Tensor result = empty_like(x);
  copy_elements(result, with_layout(x, backwards));
  return op.finish(std::move(result),
                   [axes](const Tensor& grad) { return Gradients{flip(grad, axes)}; });
}

}  // namespace stepgrad
