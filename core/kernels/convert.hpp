#pragma once

#include <cstdint>

namespace stepgrad {

/// `rows` rows of `length` elements to be copied. Steps are in elements; those of `from` may be 0.
struct Transfer {
  void* to;
  int64_t to_step, to_row_step;
  const void* from;
  int64_t from_step, from_row_step;
  int64_t length, rows;
};

/// Copies the elements, converting each.
using Converter = void (*)(const Transfer&);

/// The conversions that float32 ops and their masks make all the time.
struct ConvertKernels {
  Converter float_from_float, float_from_byte, bool_from_float;
};

}  // namespace stepgrad
