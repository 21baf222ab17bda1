#include <algorithm>
#include <stepgrad/quant/integer/requantizer.hpp>

#include "support/testing.hpp"
#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant::integer;

namespace {

int64_t round_to_even(int64_t numerator, int shift) {
  const int64_t one = int64_t{1} << shift;
  const int64_t below = numerator >> shift;
  const int64_t rest = numerator - below * one;
  return below + (rest > one - rest || (rest == one - rest && below % 2 != 0) ? 1 : 0);
}

/// Adds constants that take `sum` to a tie, or to within 2^-shift of one, inside the grid.
void add_near_tie(Requantization& r, int64_t sum, const Value& output) {
  const int shift = static_cast<int>(pick(0, 43));
  const int64_t largest = std::min<int64_t>(INT32_MAX, (int64_t{1} << 51) / (std::abs(sum) + 8));
  const int64_t multiplier = pick(0, 9) == 0 ? pick(-1, 1) : pick(-largest, largest);
  const int64_t tie = (2 * (pick(-1, 255) - output.zero) + 1) * (int64_t{1} << shift) / 2;
  r.multiplier.push_back(static_cast<int32_t>(multiplier));
  r.offset.push_back(tie + pick(-1, 1) - sum * multiplier);
  r.shift.push_back(static_cast<uint8_t>(shift));
  r.low.push_back(output.dtype == uint8 ? static_cast<int32_t>(pick(0, 9)) : -(1 << 24));
  r.high.push_back(output.dtype == uint8 ? static_cast<int32_t>(pick(240, 255)) : 1 << 24);
}

}  // namespace

TEST_CASE("the requantizer equals its int64 definition on near-ties") {
  manual_seed(0);
  for (int trial = 0; trial < 300; ++trial) {
    INFO("trial " << trial);
    const int64_t channels = pick(1, 70);
    const int64_t pixels = pick(1, 40);
    const bool channels_last = trial % 2 == 0;
    const bool bytes = trial % 3 != 0;
    const Value output{{channels, pixels},
                       channels_last ? Shape{1, 0} : Shape{0, 1},
                       bytes ? uint8 : int32,
                       1,
                       bytes ? static_cast<int32_t>(pick(0, 255)) : 0,
                       bytes ? 255 : 0,
                       -1};
    Requantization r{{channels, 1}, {}, {}, {}, {}, {}};
    std::vector<int64_t> tied;
    for (int64_t c = 0; c < channels; ++c) {
      tied.push_back(pick(INT32_MIN + 8, INT32_MAX - 8) >> pick(0, 30));
      add_near_tie(r, tied.back(), output);
    }
    std::vector<int32_t> sums, expected;
    for (int64_t i = 0; i < channels * pixels; ++i) {
      const int64_t c = channels_last ? i % channels : i / pixels;
      const int64_t sum = tied[c] + (i % 5 == 4 ? i % 15 - 7 : 0);
      const int64_t code =
          round_to_even(sum * r.multiplier[c] + r.offset[c], r.shift[c]) + output.zero;
      sums.push_back(static_cast<int32_t>(sum));
      expected.push_back(static_cast<int32_t>(std::clamp<int64_t>(code, r.low[c], r.high[c])));
    }
    const int64_t size = std::ssize(sums);
    const int64_t split = pick(0, size);
    on_every_isa([&] {
      const Requantizer requantizer(r, output);
      const Tensor codes = empty({size}, output.dtype);
      requantizer.run(sums.data() + split, split, size - split, codes.mutable_raw_data());
      requantizer.run(sums.data(), 0, split, codes.mutable_raw_data());
      check_equal(codes.to(int32), tensor(expected));
    });
  }
}
