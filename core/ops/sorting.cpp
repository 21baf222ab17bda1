#include <algorithm>
#include <bit>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/indexing.hpp>
#include <stepgrad/core/ops/sorting.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

/// An element's key and index. Ordering the pairs gives a stable sort, whatever the dtype.
using Entry = std::pair<int64_t, int64_t>;

struct Ranking {
  int64_t count;  ///< How many of the first places are wanted.
  bool descending;
  bool nan_is_largest = true;
};

/// An integer that orders as `value` does.
template <class T>
int64_t key_of(T value, bool nan_is_largest) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int64_t top = std::numeric_limits<int64_t>::max();
    if (value != value) return nan_is_largest ? top : -top;
    const auto bits = std::bit_cast<int64_t>(static_cast<double>(value));
    return bits < 0 ? -(bits & top) : bits;
  } else {
    return value;
  }
}

template <class T>
void read_line(std::vector<Entry>& entries, const void* data, int64_t start, int64_t step,
               const Ranking& ranking) {
  const T* line = static_cast<const T*>(data) + start;
  const int64_t mirror = ranking.descending ? -1 : 0;
  for (int64_t i = 0; i < std::ssize(entries); ++i) {
    entries[i] = {key_of(line[i * step], ranking.nan_is_largest) ^ mirror, i};
  }
}

void bring_first(std::vector<Entry>& entries, int64_t count) {
  const auto middle = entries.begin() + count;
  if (count == 1)
    return std::iter_swap(entries.begin(), std::min_element(entries.begin(), entries.end()));
  std::nth_element(entries.begin(), middle, entries.end());
  std::sort(entries.begin(), middle);
}

/// The indices of the first elements of each line along `axis`.
Tensor rank(const Tensor& x, int axis, const Ranking& ranking) {
  const Shape order = memory_order(x.shape(), x.strides());
  const Lines lines = lines_along(x.shape(), order, axis);
  Shape shape = x.shape();
  if (x.dim() > 0) shape[axis] = ranking.count;
  Tensor indices = empty_in_order(shape, order, int64);
  const Tensor dense = in_order(x, order);
  const auto read = visit_dtype(x.dtype(), []<class T>() { return &read_line<T>; });
  const void* in = dense.raw_data();
  auto* out = indices.mutable_data<int64_t>();
  const int64_t cost = lines.length * (ranking.count == 1 ? 8 : 100);
  parallel_for(lines.outer * lines.inner, cost, [&](int64_t begin, int64_t end) {
    std::vector<Entry> entries(lines.length);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t slab = line / lines.inner;
      const int64_t column = line % lines.inner;
      read(entries, in, slab * lines.length * lines.inner + column, lines.inner, ranking);
      bring_first(entries, ranking.count);
      for (int64_t i = 0; i < ranking.count; ++i) {
        out[(slab * ranking.count + i) * lines.inner + column] = entries[i].second;
      }
    }
  });
  return indices;
}

/// The same for the first place alone, in float32: finds each line's extreme, and then where it is.
Tensor locate_extremes(const Tensor& x, int axis, Fold kind) {
  constexpr int64_t tile = ReduceKernels::find_width;
  const Tensor dense = densified(x);
  const Lines lines = lines_along(dense, axis);
  const Tensor extremes = fold(kind, dense, {axis});
  Tensor indices = empty_like(extremes, int64);
  const auto *in = dense.data<float>(), *wanted = extremes.data<float>();
  auto* out = indices.mutable_data<int64_t>();
  const auto find = kernels<ReduceKernels>().find;
  const int64_t tiles = ceil_div(lines.inner, tile);
  const int64_t cost = lines.length * std::min(tile, lines.inner);
  parallel_for(lines.outer * tiles, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t slab = item / tiles * lines.inner, column = item % tiles * tile;
      find(out + slab + column, wanted + slab + column, in + slab * lines.length + column,
           lines.length, lines.inner, std::min(tile, lines.inner - column));
    }
  });
  return indices;
}

/// A tensor with no axes counts as a vector of one element.
int axis_of(const char* op, const Tensor& x, int64_t dim) {
  return wrap_axis(op, dim, std::max(x.dim(), 1));
}
int64_t length_of(const Tensor& x, int axis) { return x.dim() == 0 ? 1 : x.size(axis); }

ValuesAndIndices with_values(const Tensor& x, int64_t dim, const Tensor& indices) {
  return {x.dim() == 0 ? x.clone() : gather(x, dim, indices), indices};
}

Tensor arg_extreme(const char* name, const Tensor& x, std::optional<int64_t> dim, bool keepdim,
                   bool largest) {
  const int axis = dim ? axis_of(name, x, *dim) : 0;
  Attributes attributes{{"keepdim", int64_t{keepdim}}};
  if (dim) attributes.push_back({"dim", axis});
  Op op(name, {x}, std::move(attributes));
  const Tensor source = dim ? x : x.flatten();
  STEPGRAD_CHECK(length_of(source, axis) > 0, ValueError,
                 "{}: shape {} has no elements to choose from; test numel() first", name,
                 to_string(x.shape()));
  const bool quick =
      x.dtype() == float32 && x.numel() > 1 && source.size(axis) <= ReduceKernels::find_rows;
  const Tensor index = quick ? locate_extremes(source, axis, largest ? Fold::max : Fold::min)
                             : rank(source, axis, {1, largest, largest});
  if (!keepdim) return op.finish(index.squeeze(axis));
  return op.finish(dim ? index : index.reshape(Shape::filled(x.dim(), 1)));
}

ValuesAndIndices extreme(const Tensor& x, int64_t dim, bool keepdim, const Tensor& indices) {
  ValuesAndIndices result = with_values(x, dim, indices);
  if (!keepdim) result = {result.values.squeeze(dim), indices.squeeze(dim)};
  return result;
}

}  // namespace

Tensor argsort(const Tensor& x, int64_t dim, bool descending) {
  const int axis = axis_of("argsort", x, dim);
  Op op("argsort", {x}, {{"dim", axis}, {"descending", int64_t{descending}}});
  return op.finish(rank(x, axis, {length_of(x, axis), descending}));
}

ValuesAndIndices sort(const Tensor& x, int64_t dim, bool descending) {
  return with_values(x, dim, argsort(x, axis_of("sort", x, dim), descending));
}

ValuesAndIndices topk(const Tensor& x, int64_t k, int64_t dim, bool largest) {
  const int axis = axis_of("topk", x, dim);
  const int64_t fewest = x.dim() == 0 ? 1 : 0;
  STEPGRAD_CHECK(k >= fewest && k <= length_of(x, axis), ValueError,
                 "topk: got k = {}, expected {} to {} for axis {} of shape {}", k, fewest,
                 length_of(x, axis), dim, to_string(x.shape()));
  const auto find_indices = [&] {  // An op has one result; `gather` makes the other.
    Op op("topk", {x}, {{"k", k}, {"dim", axis}, {"largest", int64_t{largest}}});
    return op.finish(rank(x, axis, {k, largest}));
  };
  return with_values(x, axis, find_indices());
}

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return arg_extreme("argmax", x, dim, keepdim, true);
}
Tensor argmin(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return arg_extreme("argmin", x, dim, keepdim, false);
}
ValuesAndIndices max(const Tensor& x, int64_t dim, bool keepdim) {
  return extreme(x, dim, keepdim, argmax(x, dim, true));
}
ValuesAndIndices min(const Tensor& x, int64_t dim, bool keepdim) {
  return extreme(x, dim, keepdim, argmin(x, dim, true));
}

}  // namespace stepgrad
