#include <algorithm>
#include <cmath>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/observers/percentile.hpp>

namespace stepgrad::quant {
namespace {

/// The value that `share` of the others come before. Only that tail is ever sorted.
template <class Order>
float tail_value(const float* values, int64_t count, double share, Order order) {
  const double position = share * static_cast<double>(count - 1);
  const auto rank = static_cast<int64_t>(position);
  std::vector<float> tail(std::min(rank + 2, count));
  std::partial_sort_copy(values, values + count, tail.begin(), tail.end(), order);
  return static_cast<float>(
      std::lerp(double{tail[rank]}, double{tail.back()}, position - std::floor(position)));
}

}  // namespace

PercentileObserver::PercentileObserver(const GridSpec& spec, double percentile)
    : Observer(spec),
      percentile_(percentile),
      values_seen_(register_buffer("values_seen", zeros({}, int64))) {
  STEPGRAD_CHECK(percentile > 50 && percentile <= 100, ValueError,
                 "PercentileObserver: got percentile {}, expected one above 50 and at most 100",
                 percentile);
}

void PercentileObserver::reset() {
  Observer::reset();
  values_seen_->zero_();
}

void PercentileObserver::update(const Tensor& x, const ValueRange& /*range*/) {
  const Tensor slices = slice_matrix(x, spec().granularity()).contiguous();
  const auto* values = slices.data<float>();
  const int64_t width = slices.size(1);
  const int64_t per_channel = x.numel() / Granularity{spec().axis}.slices(x.shape());
  const double share = 1 - percentile_ / 100;
  std::vector<float> low(slices.size(0));
  std::vector<float> high(slices.size(0));
  parallel_for(slices.size(0), 8 * width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      // The last group of a channel may be short.
      const int64_t count = std::min(width, per_channel - i % ceil_div(per_channel, width) * width);
      low[i] = tail_value(values + i * width, count, share, std::less());
      high[i] = tail_value(values + i * width, count, share, std::greater());
    }
  });
  const int64_t seen = values_seen_->item<int64_t>() + x.numel();
  move_towards({tensor(low), tensor(high)},
               static_cast<double>(x.numel()) / static_cast<double>(seen));
  values_seen_->fill_(seen);
}

}  // namespace stepgrad::quant
