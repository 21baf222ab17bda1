#include <algorithm>
#include <cmath>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/report/figures.hpp>

namespace stepgrad::quant {
namespace {

constexpr int tensor_chart_height = 180, page_chart_width = 1098;

/// Whether the values are positive and span so much that a linear axis would flatten the end.
bool needs_log_axis(const std::vector<Series>& all) {
  double low = HUGE_VAL, high = 0;
  for (const Series& series : all) {
    for (const double value : series.y) {
      if (!std::isfinite(value)) continue;
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  return low > 0 && high > 20 * low;
}

const char* unit_of(const Damage& damage) {
  const auto* function = damage.target<decltype(&squared_error)>();
  if (function != nullptr && *function == squared_error) return "mean squared change of the output";
  if (function != nullptr && *function == divergence) return "KL divergence of the output, nats";
  return "damage to the output, by the measure that was given";
}

}  // namespace

std::string short_name(const std::string& quantizer_path) {
  constexpr std::string_view ending = "_fake_quant";
  return quantizer_path.ends_with(ending)
             ? quantizer_path.substr(0, quantizer_path.size() - ending.size())
             : quantizer_path;
}

std::vector<Chart> training_charts(const std::vector<History::Curve>& curves,
                                   const std::string& step_label) {
  std::vector<Chart> charts;
  std::vector<std::string> names;  // So that "train" has one color in all charts.
  for (const History::Curve& curve : curves) {
    if (curve.metric == History::scale_metric) continue;
    auto chart = std::find_if(charts.begin(), charts.end(),
                              [&](const Chart& other) { return other.title == curve.metric; });
    if (chart == charts.end())
      chart = charts.insert(chart, {curve.metric, {step_label}, {}, {}, 532, 250});
    auto name = std::find(names.begin(), names.end(), curve.name);
    if (name == names.end()) name = names.insert(name, curve.name);
    chart->series.push_back({.name = curve.name,
                             .x = curve.steps,
                             .y = curve.values,
                             .mark = curve.steps.size() > 30 ? Mark::line : Mark::line_and_points,
                             .color = name - names.begin()});
  }
  for (Chart& chart : charts) chart.y.log = needs_log_axis(chart.series);
  if (charts.size() == 1) charts[0].width = page_chart_width;
  return charts;
}

Chart damage_chart(const std::vector<Sensitivity>& ranking, const Damage& damage) {
  const size_t shown = std::min<size_t>(ranking.size(), 12);
  Chart chart{.x = {.label = unit_of(damage), .min = 0},
              .width = page_chart_width,
              .height = 60 + 22 * static_cast<int>(shown)};
  Series bars{.mark = Mark::bars};
  for (size_t i = 0; i < shown; ++i) {
    const Sensitivity& one = ranking[i];
    chart.y.names.push_back(short_name(one.quantized.path));
    bars.x.push_back(one.damage);
    bars.labels.push_back(
        one.changed > 0 ? fmt::format("changes {:.1f}% of predictions", 100 * one.changed) : "");
  }
  chart.x.max = 1.35 * ranking[0].damage;  // Room for its label.
  if (shown < ranking.size())
    chart.title = fmt::format("The worst {} of {}", shown, ranking.size());
  chart.series = {bars};
  return chart;
}

Chart scale_chart(const History::Curve& scales, const std::string& step_label) {
  return {.x = {step_label},
          .y = {.label = "mean scale", .min = 0},
          .series = {{.x = scales.steps, .y = scales.values, .color = 2}},
          .width = 200,
          .height = tensor_chart_height};
}

Chart histogram_chart(const TensorStatistics& tensor, int width) {
  const TensorStatistics::Histogram& histogram = tensor.histogram;
  Chart chart{.x = {histogram.in_codes ? "value / scale" : "value"},
              .y = {.label = "count", .log = true, .min = 0.6},
              .width = width,
              .height = tensor_chart_height};
  // Too many lines would hide the bars: every second, fourth and so on is drawn, and the last.
  const std::vector<double>& levels = histogram.levels;
  size_t stride = 1;
  while (levels.size() > 32 * stride) stride *= 2;
  for (size_t i = 0; i < levels.size(); ++i) {
    if (i % stride == 0 || i + 1 == levels.size()) chart.x.guides.push_back(levels[i]);
  }
  if (stride > 1) chart.x.label += fmt::format(" (a line every {} levels)", stride);

  const size_t bins = histogram.inside.size();
  const double bin_width = (histogram.high - histogram.low) / static_cast<double>(bins);
  Series inside{.mark = Mark::bars, .color = 5}, clipped{.mark = Mark::bars, .color = 1};
  for (size_t i = 0; i < bins; ++i) {
    Series& series = histogram.clipped[i] > histogram.inside[i] ? clipped : inside;
    series.x.push_back(histogram.low + (static_cast<double>(i) + 0.5) * bin_width);
    series.y.push_back(histogram.inside[i] + histogram.clipped[i]);
  }
  chart.series = {inside, clipped};
  return chart;
}

}  // namespace stepgrad::quant
