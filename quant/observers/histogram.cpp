#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>
#include <span>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/observers/histogram.hpp>

namespace stepgrad::quant {
namespace {

constexpr int64_t max_bins = 1 << 16;

/// Equal bins from `low` to `high`.
struct Bins {
  Bins(double low, double high, int64_t count)
      : low(low),
        width((high - low) / static_cast<double>(count)),
        per_unit(high > low ? static_cast<double>(count) / (high - low) : 0),
        last(static_cast<double>(count - 1)) {}

  int64_t index_of(double value) const {
    return static_cast<int64_t>(std::min(last, std::max(0.0, (value - low) * per_unit)));
  }
  double at(double position) const { return low + position * width; }

  double low, width, per_unit, last;
};

/// Moves counts into wider bins, as if the values were spread evenly within each old one.
void rebin(std::span<const double> counts, const Bins& from, const Bins& to, double* result) {
  constexpr int parts = 16;
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    for (int part = 0; part < parts && counts[bin] != 0; ++part) {
      const double middle = from.at(static_cast<double>(bin) + (part + 0.5) / parts);
      result[to.index_of(middle)] += counts[bin] / parts;
    }
  }
}

void count_values(std::span<const float> values, const Bins& bins, std::span<double> counts) {
  std::mutex mutex;
  parallel_for(std::ssize(values), 4, [&](int64_t begin, int64_t end) {
    std::vector<int64_t> own(counts.size());
    for (int64_t i = begin; i < end; ++i) ++own[bins.index_of(values[i])];
    const std::lock_guard lock(mutex);  // Whole numbers add up alike in any order.
    for (size_t bin = 0; bin < own.size(); ++bin) counts[bin] += static_cast<double>(own[bin]);
  });
}

/// The squared error of `levels` equal cells over the bins from `first` to `last`, in bin widths.
double squared_error(std::span<const double> counts, int64_t first, int64_t last, int levels) {
  const double cell = static_cast<double>(last - first + 1) / levels;
  // The integral of (distance to the nearest cell's centre)^2, up to a constant.
  const auto integral = [&](int64_t edge) {
    const auto x = static_cast<double>(edge - first);
    const double whole_cells = static_cast<int>(std::clamp(x / cell, 0.0, levels - 1.0));
    const double distance = x - (whole_cells + 0.5) * cell;
    return whole_cells * cell * cell * cell / 12 + distance * distance * distance / 3;
  };
  double error = 0;
  for (int64_t bin = 0; bin < std::ssize(counts); ++bin) {
    if (counts[bin] != 0) error += counts[bin] * (integral(bin + 1) - integral(bin));
  }
  return error;
}

/// The first and last bin to keep. Each step drops a sliver of the values from the end where that
/// frees more bins, which is the search that PyTorch makes.
std::pair<int64_t, int64_t> trim(std::span<const double> counts, int levels) {
  constexpr double sliver = 1e-5;
  std::vector<double> running(counts.size());
  std::partial_sum(counts.begin(), counts.end(), running.begin());
  std::pair<int64_t, int64_t> kept{0, std::ssize(counts) - 1};
  double least_error = INFINITY;
  for (double from = 0, to = 1; from < to;) {
    auto [first, last] = kept;
    while (first < kept.second && running[first] < (from + sliver) * running.back()) ++first;
    while (last > kept.first && running[last] > (to - sliver) * running.back()) --last;
    const bool at_start = first - kept.first > kept.second - last;
    const std::pair next{at_start ? first : kept.first, at_start ? kept.second : last};
    from += at_start ? sliver : 0;
    to -= at_start ? 0 : sliver;
    if (next == kept) continue;
    const double error = squared_error(counts, next.first, next.second, levels);
    if (error > least_error) break;
    least_error = error;
    kept = next;
  }
  return kept;
}

/// Moves either end by ever smaller strides while that helps. Few levels need far more trimmed than
/// slivers reach before the error first rises.
std::pair<int64_t, int64_t> refine(std::span<const double> counts, int levels,
                                   std::pair<int64_t, int64_t> kept) {
  double least_error = squared_error(counts, kept.first, kept.second, levels);
  for (int64_t stride = std::ssize(counts) / 8; stride > 0;) {
    const auto [first, last] = kept;
    for (const auto& next : {std::pair{first + stride, last},
                             {first - stride, last},
                             {first, last + stride},
                             {first, last - stride}}) {
      if (next.first < 0 || next.first > next.second || next.second >= std::ssize(counts)) continue;
      const double error = squared_error(counts, next.first, next.second, levels);
      if (error < least_error) kept = next;
      least_error = std::min(error, least_error);
    }
    if (kept == std::pair{first, last}) stride /= 2;
  }
  return kept;
}

}  // namespace

HistogramObserver::HistogramObserver(const GridSpec& spec, int64_t bins)
    : Observer(spec),
      histogram(register_buffer("histogram", empty({0}, float64), nn::LoadRule::any_shape)),
      bins_(bins) {
  STEPGRAD_CHECK(bins >= 2 && bins <= max_bins, ValueError,
                 "HistogramObserver: got {} bins, expected 2 to {}", bins, max_bins);
  STEPGRAD_CHECK(spec.group_size == 0, ValueError,
                 "HistogramObserver: a group has too few values for a histogram; use MseObserver");
  register_buffer("bins", scalar_tensor(bins), nn::LoadRule::same_value);
}

void HistogramObserver::reset() {
  Observer::reset();
  histogram.set(empty({0}, float64));
}

std::vector<double> HistogramObserver::counts() const {
  STEPGRAD_CHECK(
      histogram->numel() == min_val->numel() * bins_, ValueError,
      "HistogramObserver: has {} counts, expected {} for each of {} slice(s); reset() it",
      histogram->numel(), bins_, min_val->numel());
  return histogram->to_vector<double>();
}

void HistogramObserver::update(const Tensor& x, const ValueRange& range) {
  const std::vector<double> old_counts = counts();
  const auto old_min = min_val->to_vector();
  const auto old_max = max_val->to_vector();
  const Tensor slices = slice_matrix(x, spec().granularity()).contiguous();
  widen(range);
  const auto min = min_val->to_vector();
  const auto max = max_val->to_vector();
  std::vector<double> merged(min.size() * bins_);
  for (int64_t i = 0; i < slices.size(0); ++i) {
    const Bins bins(min[i], max[i], bins_);
    const std::span row(&merged[i * bins_], bins_);
    count_values(std::span(slices.data<float>() + i * slices.size(1), slices.size(1)), bins, row);
    if (old_counts.empty()) continue;
    rebin(std::span(&old_counts[i * bins_], bins_), {old_min[i], old_max[i], bins_}, bins,
          row.data());
  }
  histogram.set(tensor(merged).reshape({-1, bins_}));
}

ValueRange HistogramObserver::chosen_range() const {
  const std::vector<double> all = counts();
  auto min = min_val->to_vector();
  auto max = max_val->to_vector();
  const int levels = spec().range().levels();
  parallel_for(std::ssize(min), 100 * bins_, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (min[i] == max[i]) continue;
      const Bins bins(min[i], max[i], bins_);
      const std::span row(&all[i * bins_], bins_);
      const auto trimmed = trim(row, levels);
      const auto [first, last] = levels <= 64 ? refine(row, levels, trimmed) : trimmed;
      min[i] = static_cast<float>(bins.at(static_cast<double>(first)));
      max[i] = static_cast<float>(bins.at(static_cast<double>(last + 1)));
    }
  });
  return {tensor(min), tensor(max)};
}

}  // namespace stepgrad::quant
