#pragma once

#include <cstdint>

namespace stepgrad {

/// Copies a block of B into a panel for the kernel: `panel[k * stride + j]` is
/// `b[rows[k] + columns[j]]`, and 0 from `column_count` up to `stride`.
template <class Word>
void pack_panel(Word* panel, int64_t stride, const Word* b, const int64_t* rows, int64_t row_count,
                const int64_t* columns, int64_t column_count);

}  // namespace stepgrad
