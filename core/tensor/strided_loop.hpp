#pragma once

#include <stepgrad/core/support/function_ref.hpp>
#include <stepgrad/core/tensor/shape.hpp>

namespace stepgrad {

inline constexpr int max_loop_operands = 4;

/// A stretch of elements along the fastest axis: for operand i, `length` elements from
/// `offset[i]`, `step[i]` apart.
struct Run {
  std::array<int64_t, max_loop_operands> offset, step;
  int64_t length;
};

/// Visits every element of `shape` once, in runs as long as the operands' strides allow, in the
/// memory order of the first operand. Runs are spread over threads if `element_cost`, the work per
/// element in floats moved, is above 0.
void for_each_run(const Shape& shape, std::initializer_list<Shape> strides, int64_t element_cost,
                  FunctionRef<void(const Run&)> body);

/// Runs of one length, each `row_step[i]` after the one before.
struct Sheet {
  Run run;
  std::array<int64_t, max_loop_operands> row_step;
  int64_t rows;
};

/// The same, several runs at a time, for bodies that would be slow on short runs.
void for_each_sheet(const Shape& shape, std::initializer_list<Shape> strides, int64_t element_cost,
                    FunctionRef<void(const Sheet&)> body);

/// The strides that make `shape` look like `target`, which it must broadcast to.
Shape broadcast_strides(const Shape& shape, const Shape& strides, const Shape& target);

}  // namespace stepgrad
