#pragma once

#include <cstdint>
#include <vector>

namespace stepgrad::quant::c {

/// Memory that is in use from one step to another, both included.
struct Lifetime {
  int64_t size;
  int first, last;
};

struct ArenaPlan {
  std::vector<int64_t> offsets;
  int64_t size = 0;
};

/// Places buffers so that those alive together do not overlap: the largest first, each in the
/// lowest gap that holds it.
ArenaPlan plan_arena(const std::vector<Lifetime>& buffers);

}  // namespace stepgrad::quant::c
