#include <algorithm>
#include <stepgrad/core/kernels/gemm.hpp>
#include <stepgrad/core/products/float_gemm.hpp>
#include <stepgrad/core/products/panel.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/allocator.hpp>

namespace stepgrad {
namespace {

// One panel stays in the first-level cache while a block of rows passes over it; the panels of a
// block of columns stay in the second.
constexpr int64_t block_steps = 288;
constexpr int64_t rows_per_block = 96;
constexpr int64_t block_columns = 192;
constexpr int64_t row_unit = 6;

struct Range {
  int64_t begin, end;
};

template <class T>
const GemmKernel<T, T>& kernel_for() {
  if constexpr (std::is_same_v<T, float>) {
    return kernels<GemmKernels>().floats;
  } else {
    return kernels<GemmKernels>().doubles;
  }
}

/// One thread's share of one product.
template <class T>
void multiply_part(const Matrices<const T>& a, const Matrices<const T>& b, const Matrices<T>& c,
                   const T* bias, Range rows, Range columns, Range steps, T* panels) {
  const auto& kernel = kernel_for<T>();
  std::array<int64_t, block_steps> a_steps, b_rows;
  std::array<int64_t, rows_per_block> a_rows, c_rows;
  std::array<int64_t, block_columns> b_columns;
  const int64_t depth = steps.end - steps.begin;
  const int64_t blocks = std::max<int64_t>(ceil_div(depth, block_steps), 1);

  // Packing repays itself when many rows use the panel, or its rows lie far apart.
  const int64_t spacing = b.rows.spacing();
  const bool packed_already = spacing > 0 && b.columns.run() == b.columns.count() &&
                              (spacing <= 2 * kernel.panel_columns ||
                               (rows.end - rows.begin <= 2 * row_unit && spacing <= 128));

  for (int64_t column = columns.begin; column < columns.end; column += block_columns) {
    const int64_t width = std::min(block_columns, columns.end - column);
    b.columns.list(column, width, b_columns.data());
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t step = steps.begin + depth * block / blocks;
      const int64_t length = steps.begin + depth * (block + 1) / blocks - step;
      a.columns.list(step, length, a_steps.data());
      b.rows.list(step, length, b_rows.data());

      for (int64_t row = rows.begin; row < rows.end; row += rows_per_block) {
        const int64_t height = std::min(rows_per_block, rows.end - row);
        a.rows.list(row, height, a_rows.data());
        c.rows.list(row, height, c_rows.data());
        for (int64_t j = 0; j < width; j += kernel.panel_columns) {
          const int64_t count = std::min(kernel.panel_columns, width - j);
          const bool in_place = packed_already && count % kernel.lanes == 0 && length > 0;
          const int64_t stride = in_place ? spacing : panel_stride(kernel, count);
          if (!in_place && row == rows.begin) {
            pack_panel(panels + j * length, stride, b.data, b_rows.data(), length, &b_columns[j],
                       count);
          }
          const T* panel = in_place ? b.data + b_rows[0] + b_columns[j] : panels + j * length;
          kernel.multiply({a.data, a_rows.data(), a_steps.data(), panel, stride,
                           c.data + column + j, c_rows.data(), height, length, count,
                           bias != nullptr ? bias + column + j : nullptr, block > 0});
        }
      }
    }
  }
}

/// Product number `slice * batches + batch` covers one slice of the depth.
template <class T>
void multiply_slices(const Matrices<const T>& a, const Matrices<const T>& b, const Matrices<T>& c,
                     const T* bias, int64_t slices) {
  const int64_t batches = a.batches.count();
  const int64_t rows = a.rows.count();
  const int64_t columns = b.columns.count();
  const int64_t depth = a.columns.count();
  // Threads that share rows pack different panels; those that share columns each pack them all.
  const bool by_rows = rows >= 2 * columns || columns <= kernel_for<T>().panel_columns;
  const int64_t unit = by_rows ? row_unit : kernel_for<T>().panel_columns;
  const int64_t extent = by_rows ? rows : columns;
  const int64_t units = ceil_div(extent, unit);
  const int64_t unit_cost = unit * (by_rows ? columns : rows) * (depth / slices + 8) / 8;

  parallel_for(slices * batches * units, unit_cost, [&](int64_t begin, int64_t end) {
    const Block panels(std::min(block_steps, depth) * block_columns * int64_t{sizeof(T)});
    for (int64_t product = begin / units; product * units < end; ++product) {
      const Range share{std::max<int64_t>(begin - product * units, 0) * unit,
                        std::min((end - product * units) * unit, extent)};
      const int64_t batch = product % batches;
      const int64_t slice = product / batches;
      multiply_part<T>({a.data + a.batches[batch], a.rows, a.columns},
                       {b.data + b.batches[batch], b.rows, b.columns},
                       {c.data + c.batches[product], c.rows, c.columns},
                       bias != nullptr && slice == 0 ? bias + batch * columns : nullptr,
                       by_rows ? share : Range{0, rows}, by_rows ? Range{0, columns} : share,
                       {depth * slice / slices, depth * (slice + 1) / slices}, panels.get<T>());
    }
  });
}

}  // namespace

template <class T>
void gemm(const Matrices<const T>& a, const Matrices<const T>& b, const Matrices<T>& c,
          const T* bias) {
  const int64_t batches = a.batches.count();
  const int64_t rows = a.rows.count();
  const int64_t columns = b.columns.count();
  const int64_t size = batches * rows * columns;
  if (size == 0) return;

  // A weight gradient is small and deep, so threads share its depth. The slices depend on the
  // shapes alone, and are added in order.
  const int64_t depth = a.columns.count();
  int64_t slices = 1;
  while (slices < 16 && depth / slices >= 2048 && size * slices <= 65'536) slices *= 2;
  if (slices == 1) return multiply_slices(a, b, c, bias, 1);

  const Block memory(slices * size * int64_t{sizeof(T)});
  T* const partial = memory.get<T>();
  multiply_slices<T>(a, b,
                     {partial, {rows, columns}, {columns, 1}, {slices * batches, rows * columns}},
                     bias, slices);
  parallel_for(batches * rows, slices * columns, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      T* __restrict sum = c.data + c.batches[i / rows] + c.rows[i % rows];
      std::copy_n(partial + i * columns, columns, sum);
      for (int64_t slice = 1; slice < slices; ++slice) {
        for (int64_t j = 0; j < columns; ++j) sum[j] += partial[slice * size + i * columns + j];
      }
    }
  });
}

template void gemm(const Matrices<const float>&, const Matrices<const float>&,
                   const Matrices<float>&, const float*);
template void gemm(const Matrices<const double>&, const Matrices<const double>&,
                   const Matrices<double>&, const double*);

}  // namespace stepgrad
