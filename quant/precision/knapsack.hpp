#pragma once

#include <cstdint>
#include <vector>

namespace stepgrad::quant {

struct Alternative {
  int64_t bytes;
  double damage;
};

/// The index of one alternative from each list, such that the damage is least in all and the bytes
/// are at most `budget`. If nothing fits, those of the smallest.
///
/// It is exact while there are at most 4096 partial sums that no other beats in both respects.
/// Beyond that it may leave up to 1/4096 of the budget unused for each list.
std::vector<size_t> solve_knapsack(const std::vector<std::vector<Alternative>>& lists,
                                   int64_t budget);

}  // namespace stepgrad::quant
