#include <algorithm>
#include <cmath>
#include <set>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>
#include <stepgrad/quant/quantizers/dynamic.hpp>
#include <stepgrad/quant/report/statistics.hpp>

namespace stepgrad::quant {
namespace {

constexpr int64_t fewest_bins = 24, most_bins = 96, most_levels_listed = 256;

/// Watches one quantizer over two passes: the first finds the range, the second fills the bins.
class Meter {
 public:
  explicit Meter(const Quantized& entry) : entry_(entry), range_(entry.quantizer->spec().range()) {}

  void survey(const Tensor& x, const Tensor& quantized) {
    const std::vector<float> before = x.to_vector(), after = quantized.to_vector();
    for (size_t i = 0; i < before.size(); ++i) {
      const double value = before[i], error = value - after[i];
      signal_ += value * value;
      noise_ += error * error;
    }
    count_ += x.numel();
    if (const std::optional<Grid> grid = grid_for(x)) {
      scales_ = grid->scale.numel();
      survey_codes(x, quantized, *grid);
    } else {
      for (size_t i = 0; i < after.size() && shares_levels(); ++i) {
        if (std::isfinite(after[i])) results_.insert(after[i]);
      }
    }
    for (const double position : positions(x)) {
      if (!std::isfinite(position)) continue;
      low_ = std::min(low_, position);
      high_ = std::max(high_, position);
    }
    if (!has_grid()) return;
    for (double* end : {&low_, &high_})  // Far outliers would squeeze the grid into one line.
      *end = std::clamp(*end, middle() - 3 * half_span(), middle() + 3 * half_span());
  }

  void bin(const Tensor& x) {
    const int64_t bins = std::clamp(count_ / 8, fewest_bins, most_bins);
    inside_.resize(bins);
    clipped_.resize(bins);
    const auto last = static_cast<double>(bins - 1), per_unit = (last + 1) / (high_ - low_);
    for (const double position : positions(x)) {
      if (!std::isfinite(position)) continue;
      const double place = high_ > low_ ? (position - low_) * per_unit : 0;
      const bool outside = has_grid() && std::abs(position - middle()) > half_span();
      (outside ? clipped_ : inside_)[static_cast<size_t>(std::clamp(place, 0.0, last))] += 1;
    }
  }

  TensorStatistics finish() const {
    const Quantizer& quantizer = *entry_.quantizer;
    const Shape& shape = entry_.target.shape;
    TensorStatistics result{.path = entry_.path,
                            .tensor = entry_.tensor,
                            .method = quantizer.fake_quant_enabled() ? quantizer.method() : "off",
                            .shape = shape,
                            .is_weight = entry_.weight.master().defined(),
                            .bits = quantizer.bits(),
                            .count = count_,
                            .levels = range_.levels()};
    const int64_t examples = shape.empty() ? 1 : std::max<int64_t>(shape[0], 1);
    result.bytes = ceil_div(result.is_weight ? quantizer.stored_bits(shape)
                                             : range_.bits() * (shape.numel() / examples),
                            8);
    if (count_ == 0) return result;
    result.snr_db = noise_ == 0 ? HUGE_VAL : 10 * std::log10(signal_ / noise_);
    if (has_grid()) {
      result.levels_used = std::count(used_.begin(), used_.end(), true);
      double outside = 0;
      for (const double count : clipped_) outside += count;
      result.clipped = outside / static_cast<double>(count_);
    } else if (shares_levels()) {
      result.levels_used = std::ssize(results_);
    }
    if (low_ <= high_) result.histogram = histogram();
    return result;
  }

 private:
  bool has_grid() const { return !used_.empty(); }
  /// Without a grid: whether the distinct results are few enough to be the quantizer's levels.
  bool shares_levels() const {
    return std::ssize(results_) <= std::min<int64_t>(most_levels_listed, range_.levels());
  }
  bool is_dynamic() const { return static_cast<bool>(entry_.quantizer.as<DynamicFakeQuantize>()); }
  double middle() const { return (range_.min + range_.max) / 2.0; }
  /// With a little slack, so that a value on the last tie is not clipped by our own rounding.
  double half_span() const { return (range_.max - range_.min + 1.001 * range_.stride) / 2; }

  std::optional<Grid> grid_for(const Tensor& x) const {
    if (is_dynamic()) return entry_.quantizer.as<DynamicFakeQuantize>()->grid_for(x);
    return grid_if_any(*entry_.quantizer);
  }

  /// Each element of `x` as a code that is neither rounded nor clamped.
  std::vector<double> unrounded_codes(const Tensor& x, const Grid& grid) const {
    const auto level = [&](int32_t code) {
      return dequantize(full(x.shape(), code, range_.dtype()), grid).to_vector();
    };
    const std::vector<float> lowest = level(range_.min), highest = level(range_.max);
    std::vector<double> codes = x.to_vector<double>();
    for (size_t i = 0; i < codes.size(); ++i) {
      const double span = static_cast<double>(highest[i]) - lowest[i];
      codes[i] = range_.min + (codes[i] - lowest[i]) / span * (range_.max - range_.min);
    }
    return codes;
  }

  std::vector<double> positions(const Tensor& x) const {
    const std::optional<Grid> grid = grid_for(x);
    return grid ? unrounded_codes(x, *grid) : x.to_vector<double>();
  }

  void survey_codes(const Tensor& x, const Tensor& quantized, const Grid& grid) {
    used_.resize(range_.levels());
    const Tensor& results = entry_.quantizer->fake_quant_enabled() ? quantized : x;
    for (const double code : unrounded_codes(results, grid)) {
      const double level =
          std::clamp((code - range_.min) / range_.stride, 0.0, range_.levels() - 1.0);
      if (!std::isnan(level)) used_[std::lround(level)] = true;
    }
  }

  TensorStatistics::Histogram histogram() const {
    TensorStatistics::Histogram result{low_, high_, inside_, clipped_};
    if (!has_grid()) {
      if (shares_levels()) result.levels.assign(results_.begin(), results_.end());
      return result;
    }
    for (int32_t i = 0; i < range_.levels(); ++i)
      result.levels.push_back(range_.min + i * range_.stride);
    result.in_codes = scales_ > 1 || is_dynamic();
    if (result.in_codes) return result;
    const Grid grid = as_used(entry_.quantizer->grid());
    const double scale = grid.scale.item(), zero_point = grid.zero_point.item();
    const auto to_value = [&](double& code) { code = (code - zero_point) * scale; };
    to_value(result.low);
    to_value(result.high);
    for (double& level : result.levels) to_value(level);
    return result;
  }

  const Quantized& entry_;
  CodeRange range_;
  int64_t count_ = 0, scales_ = 0;
  double signal_ = 0, noise_ = 0, low_ = HUGE_VAL, high_ = -HUGE_VAL;
  std::vector<bool> used_;   ///< For each level of a grid.
  std::set<float> results_;  ///< Without a grid.
  std::vector<double> inside_, clipped_;
};

}  // namespace

std::vector<TensorStatistics> tensor_statistics(nn::Module& model, const Batches& batches) {
  const std::vector<Quantized>& entries = Preparation::of(model, "tensor_statistics").tensors;
  std::vector<Meter> meters(entries.begin(), entries.end());
  const nn::EvalScope eval(model);
  const Unobserved unobserved;
  run_stepwise(model);
  const Generator generator = default_generator();
  bool surveying = true;
  Cleanup cleanup;
  cleanup.add([&] { default_generator() = generator; });
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].weight.master().defined()) continue;
    cleanup.add(entries[i].quantizer->register_forward_hook([&, i](nn::Call& call) {
      const Unobserved hidden;
      if (call.output.numel() == 0) return;
      surveying ? meters[i].survey(call.inputs[0], call.output) : meters[i].bin(call.inputs[0]);
    }));
  }
  for (const bool first_pass : {true, false}) {
    surveying = first_pass;
    default_generator() = generator;  // So that a loader's random transform gives the same data.
    batches.for_each("tensor_statistics", [&](const Example& inputs) { model.call(inputs); });
  }

  std::vector<TensorStatistics> result;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (const Tensor& weight = entries[i].weight.master(); weight.defined() && weight.numel() > 0) {
      meters[i].survey(weight, entries[i].quantizer(weight));
      meters[i].bin(weight);
    }
    result.push_back(meters[i].finish());
  }
  return result;
}

std::optional<Grid> grid_if_any(const Quantizer& quantizer) {
  try {
    return quantizer.grid();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stepgrad::quant
