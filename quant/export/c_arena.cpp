#include <algorithm>
#include <map>
#include <numeric>
#include <stepgrad/quant/export/c_arena.hpp>

namespace stepgrad::quant::c {

ArenaPlan plan_arena(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> by_size(buffers.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::stable_sort(by_size.begin(), by_size.end(),
                   [&](size_t a, size_t b) { return buffers[a].size > buffers[b].size; });
  ArenaPlan plan{std::vector<int64_t>(buffers.size())};
  std::multimap<int64_t, Lifetime> placed;
  for (const size_t index : by_size) {
    const Lifetime& buffer = buffers[index];
    int64_t offset = 0;
    for (const auto& [start, other] : placed) {
      if (start >= offset + buffer.size) break;
      if (other.first <= buffer.last && buffer.first <= other.last)
        offset = std::max(offset, start + other.size);
    }
    placed.emplace(offset, buffer);
    plan.offsets[index] = offset;
    plan.size = std::max(plan.size, offset + buffer.size);
  }
  return plan;
}

}  // namespace stepgrad::quant::c
