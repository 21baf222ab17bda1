// The inner loop of every matrix product and convolution, float and int8.
#include <stepgrad/core/kernels/gemm.hpp>
#include <stepgrad/core/simd/dot.hpp>

namespace stepgrad {
namespace {

using namespace simd;

// The tile of C that stays in registers: 6 rows by 2 vectors of 16 registers, or by 4 of 32.
constexpr int tile_rows = 6;
constexpr int tile_vectors = registers / 8;

template <class Dot, int rows, int vectors, class Element, class Sum>
STEPGRAD_INLINE void multiply_tile(const GemmBlock<Element, Sum>& block, int64_t first_row) {
  constexpr int width = lanes_of<Sum>;
  const Element* a[rows];
  Batch<Sum> sums[rows][vectors];
  STEPGRAD_UNROLL for (int i = 0; i < rows; ++i) {
    a[i] = block.a + block.a_rows[first_row + i];
    STEPGRAD_UNROLL for (int j = 0; j < vectors; ++j) sums[i][j] = Sum{0};
  }

  const void* const panel = block.panel;
  const int64_t panel_step = block.panel_step;
  const int64_t* const a_steps = block.a_steps;
  const auto add_step = [&](int64_t k) STEPGRAD_INLINE_LAMBDA {
    Batch<Sum> b[vectors];
    STEPGRAD_UNROLL for (int j = 0; j < vectors; ++j) {
      b[j] = Dot::template load_words<Sum>(panel, k * panel_step + int64_t{j} * width);
    }
    STEPGRAD_UNROLL for (int i = 0; i < rows; ++i) {
      Sum word;
      std::memcpy(&word, a[i] + a_steps[k], sizeof word);
      STEPGRAD_UNROLL for (int j = 0; j < vectors; ++j) {
        sums[i][j] = Dot::add_product(sums[i][j], Batch<Sum>(word), b[j]);
      }
    }
  };
  const int64_t steps = block.steps;
  int64_t k = 0;
  for (; rows == 1 && k + 4 <= steps; k += 4) {  // One step of one row is too little for a loop.
    STEPGRAD_UNROLL for (int next = 0; next < 4; ++next) add_step(k + next);
  }
  for (; k < steps; ++k) add_step(k);

  const int64_t columns = block.columns;
  const Sum* const initial = block.initial;
  Sum* const c = block.c;
  const int64_t* const c_rows = block.c_rows + first_row;
  const auto write = [&](auto start_of, int64_t last_count) STEPGRAD_INLINE_LAMBDA {
    STEPGRAD_UNROLL for (int i = 0; i < rows; ++i) {
      Sum* row = c + c_rows[i];
      STEPGRAD_UNROLL for (int j = 0; j < vectors; ++j) {
        const int64_t count = j + 1 < vectors ? width : last_count;
        Batch<Sum> total = Dot::total(sums[i][j]);
        if (const Sum* start = start_of(row)) total += load(start + j * width, count);
        store(row + j * width, total, count);
      }
    }
  };
  // Short products spend much of their time here, so the common cases have no tests left in them.
  const bool whole = columns == int64_t{vectors} * width;
  if (whole && block.add_to_c) return write([](const Sum* row) { return row; }, width);
  if (whole && initial == nullptr)
    return write([](const Sum*) -> const Sum* { return nullptr; }, width);
  if (whole) return write([=](const Sum*) { return initial; }, width);
  write([=, add = block.add_to_c](const Sum* row) { return add ? row : initial; },
        columns - int64_t{vectors - 1} * width);
}

template <class Dot, int vectors, bool row_by_row, class Element, class Sum>
void multiply(const GemmBlock<Element, Sum>& block) {
  if constexpr (vectors > 1) {
    if (block.columns <= (vectors - 1) * lanes_of<Sum>)
      return multiply<Dot, vectors - 1, row_by_row>(block);
  }
  int64_t row = 0;
  if constexpr (!row_by_row) {
    // Tiles of 4 or 5 rows keep the multipliers busier than one of 6 and what is left.
    const auto left = [&] { return block.rows - row; };
    for (; left() >= tile_rows && left() != 8 && left() != 9 && left() != 13; row += tile_rows) {
      multiply_tile<Dot, tile_rows, vectors>(block, row);
    }
    if (left() >= 5 && left() % 2 == 1) {
      multiply_tile<Dot, 5, vectors>(block, row);
      row += 5;
    }
    for (; row + 4 <= block.rows; row += 4) multiply_tile<Dot, 4, vectors>(block, row);
    if (row + 2 <= block.rows) {
      multiply_tile<Dot, 2, vectors>(block, row);
      row += 2;
    }
  }
  for (; row < block.rows; ++row) multiply_tile<Dot, 1, vectors>(block, row);
}

template <class Dot, class Element, class Sum, bool row_by_row = false>
constexpr GemmKernel<Element, Sum> gemm_kernel() {
  if constexpr (Dot::exists) {
    return {multiply<Dot, tile_vectors, row_by_row>, lanes_of<Sum>,
            int64_t{tile_vectors} * lanes_of<Sum>};
  }
  return {};
}

}  // namespace

template <>
const GemmKernels& kernels_for<GemmKernels, simd::isa>() {
  static constexpr GemmKernels family{
      gemm_kernel<FloatDot, float, float>(),    gemm_kernel<FloatDot, double, double>(),
      gemm_kernel<PairDot, int16_t, int32_t>(), gemm_kernel<SmallPairDot, int16_t, int32_t, true>(),
      gemm_kernel<QuadDot, uint8_t, int32_t>(), QuadDot::sum_limit};
  return family;
}

}  // namespace stepgrad
