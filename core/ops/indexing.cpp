#include <algorithm>
#include <cstring>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/indexing.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>

namespace stepgrad {
namespace {

/// `index` as contiguous int64, each in [0, limit).
Tensor checked_index(const char* op, const Tensor& index, int64_t limit) {
  STEPGRAD_CHECK(is_integer(index.dtype()), TypeError,
                 "{}: got indices of {}, expected integers; convert with to(int64)", op,
                 to_string(index.dtype()));
  Tensor result = index.to(int64).contiguous();
  const auto* first = result.data<int64_t>();
  parallel_for(result.numel(), 2, [=](int64_t begin, int64_t end) {
    const auto* stray = std::find_if(first + begin, first + end,
                                     [=](uint64_t i) { return i >= static_cast<uint64_t>(limit); });
    STEPGRAD_CHECK(stray == first + end, IndexError,
                   "{}: index {} is out of range; expected 0 to {}", op, *stray, limit - 1);
  });
  return result;
}

/// Calls `move(i, j)` for the offset i of each element of `picked`, and j of its source in `whole`.
template <class Move>
void for_each_gathered(const Tensor& picked, const Tensor& whole, int axis, const Tensor& index,
                       int64_t cost, Move move) {
  Shape strides = whole.strides();
  const int64_t pitch = std::exchange(strides[axis], 0);
  const auto* positions = index.data<int64_t>();
  for_each_run(index.shape(), {index.strides(), picked.strides(), strides}, cost,
               [&](const Run run) {  // A copy, which no write can change.
                 for (int64_t i = 0; i < run.length; ++i) {
                   move(run.offset[1] + i * run.step[1],
                        run.offset[2] + i * run.step[2] + positions[run.offset[0] + i] * pitch);
                 }
               });
}

/// Where each stretch of consecutive positions starts, and then their end. Empty if the stretches
/// are too short to be worth copying whole.
std::vector<int64_t> stretch_starts(const int64_t* positions, int64_t count) {
  std::vector<int64_t> starts{0};
  for (int64_t i = 1; i <= count; ++i) {
    if (i == count || positions[i] != positions[i - 1] + 1) starts.push_back(i);
    if (6 * std::ssize(starts) > count) return {};
  }
  return starts;
}

/// Copies from `x` the slices that `index` names. It is dense in `order`, but for gaps between
/// those of its slowest axis.
Tensor take_slices(const Tensor& x, const Shape& order, int axis, const Tensor& index) {
  const Lines lines = lines_along(x.shape(), order, axis);
  Shape shape = x.shape();
  const int64_t count = shape[axis] = index.numel();
  Tensor result = empty_in_order(shape, order, x.dtype());
  const int64_t bytes = lines.inner * element_size(x.dtype());
  const int64_t pitch = x.strides()[axis] * element_size(x.dtype());
  const auto* positions = index.data<int64_t>();
  const auto* in = static_cast<const char*>(x.raw_data());
  auto* out = static_cast<char*>(result.mutable_raw_data());
  const bool in_stretches = lines.outer >= 8 && pitch == bytes && bytes == sizeof(float);
  const auto starts = in_stretches ? stretch_starts(positions, count) : std::vector<int64_t>();
  if (!starts.empty()) {
    parallel_for(lines.outer, 2 * count, [&](int64_t begin, int64_t end) {
      for (int64_t slab = begin; slab < end; ++slab) {
        for (size_t k = 1; k < starts.size(); ++k) {
          const int64_t i = starts[k - 1];
          const char* from = in + (slab * lines.length + positions[i]) * bytes;
          char* to = out + (slab * count + i) * bytes;
          if (starts[k] == i + 1) std::memcpy(to, from, sizeof(float));
          if (starts[k] > i + 1) std::memcpy(to, from, (starts[k] - i) * bytes);
        }
      }
    });
    return result;
  }
  parallel_for(lines.outer * count, lines.inner + 4, [&](int64_t begin, int64_t end) {
    for (int64_t slab = begin / count; slab * count < end; ++slab) {
      const char* from = in + slab * lines.length * bytes;
      char* to = out + slab * count * bytes;
      const auto copy = [=](auto size) {
        const int64_t last = std::min(count, end - slab * count);
        for (int64_t i = std::max<int64_t>(begin - slab * count, 0); i < last; ++i)
          std::memcpy(to + i * size, from + positions[i] * pitch, size);
      };
      // With a size that the compiler knows, one float takes no call.
      bytes == sizeof(float) ? copy(std::integral_constant<int64_t, sizeof(float)>()) : copy(bytes);
    }
  });
  return result;
}

/// The gradient of `take_slices`: adds each slice of `grad` to where it came from.
Tensor add_slices(const Tensor& grad, const Shape& shape, const Shape& order, int axis,
                  const Tensor& index) {
  const Lines lines = lines_along(shape, order, axis);
  const Tensor slices = in_order(grad, order);
  Tensor total = empty_in_order(shape, order, grad.dtype()).zero_();
  const int64_t count = index.numel();
  const auto* positions = index.data<int64_t>();
  visit_floating(grad.dtype(), [&]<class T>() {
    const T* in = slices.data<T>();
    T* out = total.mutable_data<T>();
    parallel_for(lines.outer, count * lines.inner, [&](int64_t begin, int64_t end) {
      for (int64_t slab = begin; slab < end; ++slab) {
        if (lines.inner == 1) {  // Starting a vector loop would cost more than one element.
          for (int64_t i = 0; i < count; ++i)
            out[slab * lines.length + positions[i]] += in[slab * count + i];
          continue;
        }
        for (int64_t i = 0; i < count; ++i) {
          const T* __restrict from = in + (slab * count + i) * lines.inner;
          T* __restrict to = out + (slab * lines.length + positions[i]) * lines.inner;
          for (int64_t j = 0; j < lines.inner; ++j) to[j] += from[j];
        }
      }
    });
  });
  return total;
}

}  // namespace

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  const int axis = wrap_axis("gather", dim, x.dim());
  bool fits = index.dim() == x.dim();
  for (int i = 0; fits && i < x.dim(); ++i) fits = i == axis || index.size(i) <= x.size(i);
  STEPGRAD_CHECK(fits, ValueError,
                 "gather: got an index of shape {} for shape {}, expected as many axes, and none "
                 "longer except axis {}",
                 to_string(index.shape()), to_string(x.shape()), axis);
  Op op("gather", {x, index}, {{"dim", axis}});
  const Tensor positions = checked_index("gather", index, x.size(axis));
  const Shape order = memory_order(x.shape(), x.strides());
  Tensor result = empty_in_order(index.shape(), order, x.dtype());
  visit_dtype(x.dtype(), [&]<class T>() {
    for_each_gathered(result, x, axis, positions, 4,
                      [in = x.data<T>(), out = result.mutable_data<T>()](int64_t i, int64_t j) {
                        out[i] = in[j];
                      });
  });
  return op.finish(
      std::move(result), [=, shape = x.shape(), saved = Saved(positions)](const Tensor& grad) {
        const Tensor total = empty_in_order(shape, order, grad.dtype()).zero_();
        visit_floating(grad.dtype(), [&]<class T>() {
          for_each_gathered(grad, total, axis, *saved, 0,  // One thread: an index may repeat.
                            [in = grad.data<T>(), out = total.mutable_data<T>()](
                                int64_t i, int64_t j) { out[j] += in[i]; });
        });
        return Gradients{total};
      });
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  const int axis = wrap_axis("index_select", dim, x.dim());
  STEPGRAD_CHECK(index.dim() <= 1, ValueError,
                 "index_select: got an index of shape {}, expected a vector; flatten it",
                 to_string(index.shape()));
  Op op("index_select", {x, index}, {{"dim", axis}});
  const Tensor positions = checked_index("index_select", index, x.size(axis));
  const Shape order = memory_order(x.shape(), x.strides());
  return op.finish(take_slices(in_order(x, order), order, axis, positions),
                   [=, shape = x.shape(), saved = Saved(positions)](const Tensor& grad) {
                     return Gradients{add_slices(grad, shape, order, axis, *saved)};
                   });
}

Tensor embedding(const Tensor& indices, const Tensor& weight, std::optional<int64_t> padding_idx) {
  STEPGRAD_CHECK(
      weight.dim() == 2, ValueError,
      "embedding: got a weight of shape {}, expected [rows, width]; the indices come first",
      to_string(weight.shape()));
  const int64_t rows = weight.size(0);
  STEPGRAD_CHECK(!padding_idx || (*padding_idx >= -rows && *padding_idx < rows), IndexError,
                 "embedding: padding_idx {} is out of range for {} rows", *padding_idx, rows);
  const int64_t padding = padding_idx ? (*padding_idx + rows) % rows : -1;
  Op op("embedding", {indices, weight}, {{"padding_idx", padding}});
  const Tensor positions = checked_index("embedding", indices, rows);
  const Shape row_major{0, 1};
  Shape shape = indices.shape();
  shape.push_back(weight.size(1));
  const Tensor source = weight.strides()[1] == 1 ? weight : in_order(weight, row_major);
  return op.finish(take_slices(source, row_major, 0, positions).reshape(shape),
                   [=, table = weight.shape(), saved = Saved(positions)](const Tensor& grad) {
                     const Tensor slices = grad.reshape({saved->numel(), table[1]});
                     const Tensor total = add_slices(slices, table, row_major, 0, *saved);
                     if (padding >= 0) total[padding].zero_();
                     return Gradients{{}, total};
                   });
}

Tensor one_hot(const Tensor& indices, int64_t num_classes) {
  STEPGRAD_CHECK(num_classes > 0 || (num_classes == -1 && indices.numel() > 0), ValueError,
                 "one_hot: got {} classes for {} indices; pass the number of classes", num_classes,
                 indices.numel());
  Op op("one_hot", {indices}, {{"num_classes", num_classes}});
  const Tensor positions =
      checked_index("one_hot", indices, num_classes > 0 ? num_classes : iinfo(int64).max);
  Shape shape = indices.shape();
  shape.push_back(num_classes > 0 ? num_classes : amax(positions).item<int64_t>() + 1);
  Tensor result = zeros(shape, int64);
  const auto* in = positions.data<int64_t>();
  auto* out = result.mutable_data<int64_t>();
  for (int64_t i = 0, count = indices.numel(); i < count; ++i) out[i * shape.back() + in[i]] = 1;
  return op.finish(std::move(result));
}

}  // namespace stepgrad
