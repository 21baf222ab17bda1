#include <algorithm>
#include <numeric>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/kernels/formulas.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>
#include <utility>

namespace stepgrad {
namespace {

template <class T, Formula f>
void scalar_fold(T* __restrict out, const T* in, int64_t rows, int64_t stride, int64_t width) {
  if (stride == 1) {
    *out = std::accumulate(in + 1, in + rows, *in,
                           [](T a, T b) { return formulas::evaluate<f, T>(a, b, 0); });
    return;
  }
  std::copy_n(in, width, out);
  for (int64_t row = 1; row < rows; ++row) {
    for (int64_t i = 0; i < width; ++i)
      out[i] = formulas::evaluate<f, T>(out[i], in[row * stride + i], 0);
  }
}

template <class T>
ReduceKernel<T> fold_kernel_for(Fold kind) {
  if constexpr (std::is_same_v<T, float>) {
    return kernels<ReduceKernels>().of[static_cast<int>(kind)];
  } else {
    constexpr std::array table{scalar_fold<T, Formula::add>, scalar_fold<T, Formula::mul>,
                               scalar_fold<T, Formula::maximum>, scalar_fold<T, Formula::minimum>};
    return table.at(static_cast<size_t>(kind));
  }
}

/// One level of the tree: folds each chunk of each line, and shortens `lines` to match.
template <class T>
Tensor fold_chunks(Fold kind, const Tensor& x, Lines& lines) {
  const ReduceKernel<T> kernel = fold_kernel_for<T>(kind);
  const int64_t length = lines.length;
  const int64_t inner = lines.inner;
  const int64_t chunk = std::min<int64_t>(length, inner == 1 ? 1024 : 128);
  const int64_t chunks = lines.length = ceil_div(length, chunk);
  const int64_t tile = std::min<int64_t>(inner, 1024);
  const int64_t tiles = ceil_div(inner, tile);
  Tensor result = empty({lines.outer * chunks * inner}, x.dtype());
  const T* in = static_cast<const T*>(x.raw_data());
  T* out = static_cast<T*>(result.mutable_raw_data());
  parallel_for(lines.outer * chunks * tiles, chunk * tile, [&](int64_t begin, int64_t end) {
    int64_t column = begin % tiles * tile;
    int64_t row = begin / tiles % chunks * chunk;
    int64_t slab = begin / tiles / chunks;
    T* to = out + begin / tiles * inner;
    for (int64_t item = begin; item < end; ++item) {
      kernel(to + column, in + (slab * length + row) * inner + column,
             std::min(chunk, length - row), inner, std::min(tile, inner - column));
      if ((column += tile) < inner) continue;
      column = 0;
      to += inner;
      if ((row += chunk) < length) continue;
      row = 0;
      ++slab;
    }
  });
  return result;
}

/// Once a level has squared the elements, `kind` becomes a plain sum.
Tensor fold_lines(Fold& kind, Tensor x, Lines lines) {
  const auto level = x.dtype() == float32   ? fold_chunks<float>
                     : x.dtype() == float64 ? fold_chunks<double>
                     : x.dtype() == bool_   ? fold_chunks<uint8_t>
                                            : fold_chunks<int64_t>;
  if (x.dtype() == float32 && lines.inner == 1 && lines.length > 1 && lines.length < 8 &&
      lines.outer >= 64) {
    // Rows shorter than a vector are folded side by side, as columns.
    x = in_order(
        with_layout(x, {{lines.outer, lines.length}, {lines.length, 1}, x.impl().layout.offset}),
        {1, 0});
    lines = {1, lines.length, lines.outer};
  }
  while (lines.length > 1) {
    x = level(kind, x, lines);
    if (kind == Fold::sum_of_squares) kind = Fold::sum;
  }
  return x;
}

/// Folds one short axis of float32 rows that have gaps between them, without a dense copy first.
/// Undefined if `x` is not such, or has no such axis.
Tensor fold_across_gaps(Fold kind, const Tensor& x, const Shape& axes, const Shape& order) {
  if (x.dtype() != float32 || x.is_dense() || x.strides()[order.back()] != 1) return {};
  const int64_t fastest = order.back();
  const bool along_rows = std::find(axes.begin(), axes.end(), fastest) != axes.end();
  const int64_t axis = along_rows ? fastest : axes[0];
  const int64_t length = x.size(axis), stride = x.strides()[axis];
  if (x.size(fastest) < 8 || length > 1024 || (!along_rows && stride <= 1)) return {};

  Shape shape = x.shape();
  shape[axis] = 1;
  Tensor result = empty_in_order(shape, order, float32);
  const int64_t width = std::exchange(shape[fastest], 1);
  const ReduceKernel<float> kernel = fold_kernel_for<float>(kind);
  const auto* in = x.data<float>();
  auto* out = result.mutable_data<float>();
  for_each_run(shape, {result.strides(), x.strides()}, length * width, [&](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      kernel(out + run.offset[0] + i * run.step[0], in + run.offset[1] + i * run.step[1], length,
             stride, width);
    }
  });
  return result;
}

}  // namespace

Tensor fold(Fold kind, const Tensor& x, const Shape& axes) {
  const Unobserved unobserved;
  const bool of_bools = x.dtype() == bool_ && (kind == Fold::max || kind == Fold::min);
  const DType dtype = is_floating_point(x.dtype()) || of_bools ? x.dtype() : int64;
  const Shape order = memory_order(x.shape(), x.strides());
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  if (x.numel() == 0) {
    return empty(shape, dtype).fill_(kind == Fold::prod || (of_bools && kind == Fold::min));
  }
  if (kind == Fold::sum_of_squares && (dtype != float32 || shape == x.shape())) {
    return fold(Fold::sum, compute(Formula::square, {x}, dtype), axes);
  }
  if (shape == x.shape()) return x.dtype() == dtype ? x.clone() : x.to(dtype);
  if (Tensor part = fold_across_gaps(kind, x, axes, order); part.defined()) {
    if (part.shape() == shape) return part;
    return fold(kind == Fold::sum_of_squares ? Fold::sum : kind, part, axes);
  }

  // From the fastest axis on, axes that are neighbours in memory fold in one pass.
  Tensor values = densified(x.to(dtype));
  Lines lines{x.numel(), 1, 1};
  for (int i = x.dim() - 1; i >= 0; --i) {
    const int64_t size = x.shape()[order[i]];
    if (shape[order[i]] == 1) {
      lines = {lines.outer / size, lines.length * size, lines.inner};
    } else {
      values = fold_lines(kind, values, lines);
      lines = {lines.outer / size, 1, lines.inner * size};
    }
  }
  values = fold_lines(kind, values, lines);
  values.impl().layout = {shape, dense_strides(shape, order)};
  return values;
}

Lines lines_along(const Shape& shape, const Shape& order, int axis) {
  Lines lines{1, 1, 1};
  bool passed = false;
  for (const int64_t next : order) {
    (next == axis ? lines.length : (passed ? lines.inner : lines.outer)) *= shape[next];
    passed |= next == axis;
  }
  return lines;
}

}  // namespace stepgrad
