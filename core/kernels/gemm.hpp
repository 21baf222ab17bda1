#pragma once

#include <cstdint>

namespace stepgrad {

/// One block of C = A B. A is read where it lies, a word at a time: a float, a pair of int16 or
/// four bytes. B is a packed panel: for each step along the depth, one word for each column.
template <class Element, class Sum>
struct GemmBlock {
  const Element* a;
  const int64_t* a_rows;  ///< Row i at step k is the word at a + a_rows[i] + a_steps[k].
  const int64_t* a_steps;
  const void* panel;
  int64_t panel_step;  ///< Words from one row of it to the next. Rows are read in whole vectors.
  Sum* c;
  const int64_t* c_rows;  ///< Row i of C begins at c + c_rows[i].
  int64_t rows, steps, columns;
  const Sum* initial;  ///< What each column's sums start from; null for 0.
  bool add_to_c;       ///< Start from what C holds instead.
};

template <class Element, class Sum>
struct GemmKernel {
  void (*multiply)(const GemmBlock<Element, Sum>&);  ///< Null if the instruction set has none.
  int64_t lanes;
  int64_t panel_columns;  ///< The most that one panel holds.
};

/// A panel is a whole number of vectors wide; its unused columns are zeros.
template <class Kernel>
int64_t panel_stride(const Kernel& kernel, int64_t columns) {
  return (columns + kernel.lanes - 1) / kernel.lanes * kernel.lanes;
}

struct GemmKernels {
  GemmKernel<float, float> floats;
  GemmKernel<double, double> doubles;
  /// int16 times int16.
  GemmKernel<int16_t, int32_t> pairs;
  /// The same for a row or two, from a panel of int8.
  GemmKernel<int16_t, int32_t> small_pairs;
  /// uint8 times int8, at twice that rate.
  GemmKernel<uint8_t, int32_t> quads;
  /// What any one block's sum over half of the bytes of its words must stay within, for `quads`.
  int64_t quad_sum_limit;
};

}  // namespace stepgrad
