#pragma once

#include <cstdint>
#include <stepgrad/core/support/function_ref.hpp>

namespace stepgrad {

/// Threads that ops called from this thread may use. The default is OpenMP's (`OMP_NUM_THREADS`).
int get_num_threads();
/// Sets that number, for this thread only.
void set_num_threads(int threads);

/// Calls `body(begin, end)` on disjoint ranges that cover [0, count), on several threads when the
/// work repays waking them. `item_cost` is one item's work, in floats read or written.
///
/// Where the ranges split depends on the thread count, so a result must not: a reduction takes
/// fixed chunks as its items, writes one partial result for each, and adds those in order.
void parallel_for(int64_t count, int64_t item_cost, FunctionRef<void(int64_t, int64_t)> body);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace stepgrad
