#include <algorithm>
#include <cstring>
#include <stepgrad/core/products/panel.hpp>

namespace stepgrad {
namespace {

bool adjacent(const int64_t* offsets, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

/// Four rows of the panel from four columns that run along memory, as a Linear's weights do.
template <class Word>
void transpose_four(Word* panel, int64_t stride, const Word* b, const int64_t* columns) {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef Word Four __attribute__((vector_size(4 * sizeof(Word))));
  Four in[4];
  for (int j = 0; j < 4; ++j) std::memcpy(&in[j], b + columns[j], sizeof(Four));
  const Four low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
  const Four low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
  const Four high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
  const Four high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
  const Four out[4] = {__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                       __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                       __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                       __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
  for (int k = 0; k < 4; ++k) std::memcpy(panel + k * stride, &out[k], sizeof(Four));
}

}  // namespace

template <class Word>
void pack_panel(Word* panel, int64_t stride, const Word* b, const int64_t* rows, int64_t row_count,
                const int64_t* columns, int64_t column_count) {
  if (column_count < stride) std::fill_n(panel, row_count * stride, Word{0});
  int64_t rows_done = 0;  // These are done up to `grouped`.
  const int64_t grouped = column_count / 4 * 4;
  if (adjacent(columns, column_count)) {
    for (; rows_done < row_count; ++rows_done) {
      Word* to = panel + rows_done * stride;
      const Word* from = b + rows[rows_done] + columns[0];
      for (int64_t j = 0; j < grouped; j += 4) std::memmove(to + j, from + j, 4 * sizeof(Word));
    }
  } else if (adjacent(rows, row_count)) {
    rows_done = row_count / 4 * 4;
    for (int64_t j = 0; j < grouped; j += 4) {
      for (int64_t k = 0; k < rows_done; k += 4) {
        transpose_four(panel + k * stride + j, stride, b + rows[k], columns + j);
      }
    }
  }
  for (int64_t k = grouped == column_count ? rows_done : 0; k < row_count; ++k) {
    const Word* from = b + rows[k];
    for (int64_t j = k < rows_done ? grouped : 0; j < column_count; ++j) {
      panel[k * stride + j] = from[columns[j]];
    }
  }
}

template void pack_panel(float*, int64_t, const float*, const int64_t*, int64_t, const int64_t*,
                         int64_t);
template void pack_panel(double*, int64_t, const double*, const int64_t*, int64_t, const int64_t*,
                         int64_t);
template void pack_panel(int32_t*, int64_t, const int32_t*, const int64_t*, int64_t, const int64_t*,
                         int64_t);

}  // namespace stepgrad
