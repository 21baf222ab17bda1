#include <algorithm>
#include <stepgrad/quant/precision/knapsack.hpp>
#include <tuple>

namespace stepgrad::quant {
namespace {

constexpr int64_t max_front = 4096;

/// A choice for each list so far: that at `previous` in the front before, and then `choice`.
struct Partial : Alternative {
  size_t previous, choice;
};

/// The smallest, and then each that fits, does less damage and is at least `gap` bytes larger.
std::vector<Partial> front_of(const std::vector<Partial>& sorted, int64_t budget, int64_t gap) {
  std::vector<Partial> front{sorted.front()};
  for (const Partial& next : sorted) {
    if (next.bytes > budget) break;
    if (next.damage < front.back().damage && next.bytes - front.back().bytes >= gap)
      front.push_back(next);
  }
  return front;
}

}  // namespace

std::vector<size_t> solve_knapsack(const std::vector<std::vector<Alternative>>& lists,
                                   int64_t budget) {
  std::vector<std::vector<Partial>> fronts{{Partial{}}};
  for (const std::vector<Alternative>& list : lists) {
    std::vector<Partial> all;
    for (size_t previous = 0; previous < fronts.back().size(); ++previous) {
      const Partial& so_far = fronts.back()[previous];
      for (size_t i = 0; i < list.size(); ++i)
        all.push_back(
            {{so_far.bytes + list[i].bytes, so_far.damage + list[i].damage}, previous, i});
    }
    std::stable_sort(all.begin(), all.end(), [](const Partial& a, const Partial& b) {
      return std::tie(a.bytes, a.damage) < std::tie(b.bytes, b.damage);
    });
    std::vector<Partial> front = front_of(all, budget, 0);
    if (std::ssize(front) > max_front)
      front = front_of(all, budget, (front.back().bytes - front.front().bytes) / max_front);
    fronts.push_back(std::move(front));
  }
  std::vector<size_t> choices(lists.size());
  size_t position = fronts.back().size() - 1;
  for (size_t i = lists.size(); i > 0; --i) {
    choices[i - 1] = fronts[i][position].choice;
    position = fronts[i][position].previous;
  }
  return choices;
}

}  // namespace stepgrad::quant
