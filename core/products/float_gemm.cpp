#include <algorithm>
#include <cstring>
#include <stepgrad/core/kernels/gemm.hpp>
#include <stepgrad/core/kernels/panel.hpp>
#include <stepgrad/core/products/float_gemm.hpp>
#include <stepgrad/core/products/panel.hpp>
#include <stepgrad/core/products/partial_sums.hpp>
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
  int64_t size() const { return end - begin; }
};

template <class T>
const GemmKernel<T, T>& kernel_for() {
  if constexpr (std::is_same_v<T, float>) {
    return kernels<GemmKernels>().floats;
  } else {
    return kernels<GemmKernels>().doubles;
  }
}

/// B is `Element`s: numbers of the product's own type, or the bytes of `codes`.
template <class T, class Element>
struct Operands {
  const Matrices<const T>& a;
  const Matrices<const Element>& b;
  const Codes* codes;
};

/// Copies a block of B into panels; that of column j begins at `j * steps.size()`.
template <class T, class Element>
void pack_block(const Operands<T, Element>& operands, int64_t batch, Range steps, Range columns,
                T* panels) {
  const auto& kernel = kernel_for<T>();
  const auto& b = operands.b;
  const Element* data = b.data + b.batches[batch];
  std::array<int64_t, block_steps> rows;
  b.rows.list(steps.begin, steps.size(), rows.data());
  const PanelRows adjacent{rows.data(), steps.size(), columns.size(), kernel.panel_columns};
  if constexpr (std::is_same_v<Element, uint8_t>) {
    const int64_t step = operands.codes->axis ? 1 : 0;
    kernels<PanelKernels>().from_bytes(panels, data + columns.begin, adjacent,
                                       operands.codes->zero.data() + step * steps.begin,
                                       operands.codes->scale.data() + step * steps.begin, step);
  } else {
    if constexpr (std::is_same_v<T, float>) {
      if (b.columns.run() == b.columns.count())
        return kernels<PanelKernels>().from_floats(panels, data + columns.begin, adjacent);
    }
    std::array<int64_t, block_columns> offsets;
    b.columns.list(columns.begin, columns.size(), offsets.data());
    for (int64_t j = 0; j < columns.size(); j += kernel.panel_columns) {
      const int64_t count = std::min(kernel.panel_columns, columns.size() - j);
      pack_panel(panels + j * steps.size(), panel_stride(kernel, count), data, rows.data(),
                 steps.size(), &offsets[j], count);
    }
  }
}

/// A transposed A with long rows has its steps in so few cache sets that they push each other out.
/// This copies a block of it so that each tile's steps follow each other.
template <class T>
void pack_tiles(const T* from, int64_t spacing, int64_t height, int64_t length, T* tiles,
                int64_t* rows, int64_t* steps) {
  const int64_t whole = height / row_unit * row_unit;
  for (int64_t k = 0; k < length; ++k, from += spacing) {
    T* to = tiles + k * row_unit;
    for (int64_t i = 0; i < height; i += 16) __builtin_prefetch(from + 4 * spacing + i);
    for (int64_t i = 0; i < whole; i += row_unit)
      std::memcpy(to + i * length, from + i, row_unit * sizeof(T));
    for (int64_t i = whole; i < height; ++i) to[whole * length + i - whole] = from[i];
    steps[k] = k * row_unit;
  }
  for (int64_t i = 0; i < height; ++i) rows[i] = i / row_unit * row_unit * length + i % row_unit;
}

/// One thread's share of one product. `c` is that one matrix.
template <class T, class Element>
void multiply_part(const Operands<T, Element>& operands, int64_t batch, const Matrices<T>& c,
                   GemmStart<T> start, Range rows, Range columns, Range steps) {
  const auto& kernel = kernel_for<T>();
  const auto& a = operands.a;
  const auto& b = operands.b;
  const int64_t blocks = std::max<int64_t>(ceil_div(steps.size(), block_steps), 1);
  const int64_t longest = ceil_div(steps.size(), blocks);

  // Packing repays itself when many rows use the panel, or its rows lie far apart.
  const int64_t spacing = b.rows.spacing();
  const bool packs_b = !std::is_same_v<T, Element> || b.columns.run() != b.columns.count() ||
                       columns.size() % kernel.lanes != 0 || spacing <= 0 ||
                       spacing > (rows.size() <= 2 * row_unit ? 128 : 2 * kernel.panel_columns);
  const bool packs_a = a.rows.spacing() == 1 && a.columns.spacing() >= 256 &&
                       a.columns.spacing() % 128 == 0 && columns.size() >= 6 * kernel.panel_columns;
  const Block panels = packs_b ? Block(longest * block_columns * int64_t{sizeof(T)}) : Block();
  const Block tiles = packs_a ? Block(longest * rows_per_block * int64_t{sizeof(T)}) : Block();

  std::array<int64_t, block_steps> a_steps;
  std::array<int64_t, rows_per_block> a_rows, c_rows;
  for (int64_t column = columns.begin; column < columns.end; column += block_columns) {
    const int64_t width = std::min(block_columns, columns.end - column);
    for (int64_t block = 0; block < blocks; ++block) {
      const Range depth{steps.begin + steps.size() * block / blocks,
                        steps.begin + steps.size() * (block + 1) / blocks};
      if (packs_b) pack_block(operands, batch, depth, {column, column + width}, panels.get<T>());
      if (!packs_a) a.columns.list(depth.begin, depth.size(), a_steps.data());

      for (int64_t row = rows.begin; row < rows.end; row += rows_per_block) {
        const int64_t height = std::min(rows_per_block, rows.end - row);
        const T* left = a.data + a.batches[batch];
        if (packs_a) {
          pack_tiles(left + row + a.columns[depth.begin], a.columns.spacing(), height, depth.size(),
                     tiles.get<T>(), a_rows.data(), a_steps.data());
          left = tiles.get<T>();
        } else {
          a.rows.list(row, height, a_rows.data());
        }
        c.rows.list(row, height, c_rows.data());
        for (int64_t j = 0; j < width; j += kernel.panel_columns) {
          const int64_t count = std::min(kernel.panel_columns, width - j);
          const void* panel = panels.get<T>() + (packs_b ? j * depth.size() : 0);
          if (!packs_b) panel = b.data + b.batches[batch] + depth.begin * spacing + column + j;
          kernel.multiply({left, a_rows.data(), a_steps.data(), panel,
                           packs_b ? panel_stride(kernel, count) : spacing, c.data + column + j,
                           c_rows.data(), height, depth.size(), count,
                           start.bias != nullptr ? start.bias + column + j : nullptr,
                           start.add || block > 0});
        }
      }
    }
  }
}

/// A weight gradient is small and deep, so threads share its depth, in slices that depend on the
/// shapes alone.
int64_t slices_for(int64_t size, int64_t depth) {
  int64_t slices = 1;
  while (slices < 16 && depth / slices >= 2048 && size * slices <= 65'536) slices *= 2;
  return slices;
}

template <class T, class Element>
void multiply(const Operands<T, Element>& operands, const Matrices<T>& c, GemmStart<T> start) {
  const int64_t batches = operands.a.batches.count();
  const int64_t rows = operands.a.rows.count();
  const int64_t columns = operands.b.columns.count();
  const int64_t depth = operands.a.columns.count();
  if (batches * rows * columns == 0) return;
  const int64_t slices = slices_for(batches * rows * columns, depth);
  const int64_t later_size = (slices - 1) * batches * rows * columns;
  const Block later = slices > 1 ? Block(later_size * int64_t{sizeof(T)}) : Block();

  // Threads that share rows pack different panels; those that share columns each pack them all.
  const bool by_rows = rows >= 2 * columns || columns <= kernel_for<T>().panel_columns;
  const int64_t unit = by_rows ? row_unit : kernel_for<T>().panel_columns;
  const int64_t extent = by_rows ? rows : columns;
  const int64_t units = ceil_div(extent, unit);
  const int64_t unit_cost = unit * (by_rows ? columns : rows) * (depth / slices + 8) / 8;
  parallel_for(slices * batches * units, unit_cost, [&](int64_t begin, int64_t end) {
    for (int64_t product = begin / units; product * units < end; ++product) {
      const Range share{std::max<int64_t>(begin - product * units, 0) * unit,
                        std::min((end - product * units) * unit, extent)};
      const int64_t batch = product % batches;
      const int64_t slice = product / batches;
      GemmStart<T> own = slice == 0 ? start : GemmStart<T>{};
      if (own.bias != nullptr) own.bias += batch * columns;
      const Matrices<T> sums =
          slice == 0 ? Matrices<T>{c.data + c.batches[batch], c.rows, c.columns}
                     : Matrices<T>{later.get<T>() + (product - batches) * rows * columns,
                                   {rows, columns},
                                   {columns, 1}};
      multiply_part<T>(operands, batch, sums, own, by_rows ? share : Range{0, rows},
                       by_rows ? Range{0, columns} : share,
                       {depth * slice / slices, depth * (slice + 1) / slices});
    }
  });
  add_parts<T>(c, later.get<T>(), slices - 1);
}

}  // namespace

template <class T>
void gemm(const Matrices<const T>& a, const Matrices<const T>& b, const Matrices<T>& c,
          GemmStart<T> start) {
  multiply<T, T>({a, b, nullptr}, c, start);
}

template void gemm(const Matrices<const float>&, const Matrices<const float>&,
                   const Matrices<float>&, GemmStart<float>);
template void gemm(const Matrices<const double>&, const Matrices<const double>&,
                   const Matrices<double>&, GemmStart<double>);

void gemm(const Matrices<const float>& a, const CodedMatrices& b, const Matrices<float>& c,
          GemmStart<float> start) {
  multiply<float, uint8_t>({a, b.bytes, &b.codes}, c, start);
}

}  // namespace stepgrad
