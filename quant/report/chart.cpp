#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/report/canvas.hpp>
#include <stepgrad/quant/report/ruler.hpp>
#include <stepgrad/quant/report/text.hpp>

namespace stepgrad::quant {
namespace {

// The first six are Okabe and Ito's, which readers with color blindness can tell apart.
constexpr std::array palette{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
                             "#56b4e9", "#555555", "#7b52ab", "#8c6d31", "#a0a820"};
constexpr double character_width = 6.4, line_height = 17;  // At 12 pixels, roughly.

double width_of(const std::string& label) {
  return character_width * static_cast<double>(text::count_characters(label));
}

std::string fitted(const std::string& label, double width) {
  return text::shortened(label, static_cast<size_t>(std::max(width / character_width, 3.0)));
}

/// Checks a series, and fills in what it leaves to defaults.
Series completed(Series series, size_t index) {
  const size_t count = std::max(series.x.size(), series.y.size());
  for (std::vector<double>* values : {&series.x, &series.y}) {
    if (!values->empty()) continue;
    values->resize(count);
    std::iota(values->begin(), values->end(), 0.0);
  }
  STEPGRAD_CHECK(series.x.size() == series.y.size() &&
                     (series.labels.empty() || series.labels.size() == count),
                 ValueError,
                 "to_svg: series {} has {} x, {} y and {} labels, expected as many of each", index,
                 series.x.size(), series.y.size(), series.labels.size());
  series.color = series.color.value_or(index);
  return series;
}

class ChartPainter {
 public:
  ChartPainter(const Chart& chart, std::vector<Series> series)
      : chart_(chart),
        series_(std::move(series)),
        flat_(!chart.y.names.empty()),
        x_(ruler(chart.x, &Series::x, flat_)),
        y_(ruler(chart.y, &Series::y, !flat_)) {}

  std::string paint() {
    paint_heading();
    paint_axes();
    canvas_.begin_clip({left_ - 4, top_ - 4}, {right_ + 4, bottom_ + 4});
    int bar_series = 0;
    for (const Series& series : series_) {
      if (series.mark == Mark::bars) paint_bars(series, bar_series++);
    }
    paint_guides();
    for (const Series& series : series_) {
      if (series.mark != Mark::bars) paint_curve(series);
    }
    canvas_.end_clip();
    bar_series = 0;
    for (const Series& series : series_)
      paint_labels(series, series.mark == Mark::bars ? bar_series++ : 0);
    return canvas_.finish();
  }

 private:
  /// Half the least distance between two bars, over all series.
  double half_pitch() const {
    if (!(flat_ ? chart_.y : chart_.x).names.empty()) return 0.5;
    std::vector<double> positions;
    for (const Series& series : series_) {
      for (const double x : series.x) {
        if (series.mark == Mark::bars && std::isfinite(x)) positions.push_back(x);
      }
    }
    std::sort(positions.begin(), positions.end());
    double least = HUGE_VAL;
    for (size_t i = 1; i < positions.size(); ++i) {
      if (positions[i] > positions[i - 1]) least = std::min(least, positions[i] - positions[i - 1]);
    }
    return std::isfinite(least) ? least / 2 : 0.5;
  }

  Ruler ruler(const Axis& axis, std::vector<double> Series::*coordinate, bool along_bars) const {
    std::vector<double> values;
    for (const Series& series : series_) {
      const double reach = series.mark == Mark::bars && !along_bars ? half_pitch_ : 0;
      for (const double value : series.*coordinate)
        values.insert(values.end(), {value - reach, value + reach});
    }
    return {axis, values, along_bars && count_bar_series() > 0};
  }

  int count_bar_series() const {
    return static_cast<int>(std::count_if(series_.begin(), series_.end(),
                                          [](const Series& s) { return s.mark == Mark::bars; }));
  }

  /// A value far off the plot, or with no place on a log axis, is brought within `reach` of it.
  static double bounded(const Ruler& ruler, double value, double reach) {
    return ruler.can_place(value) ? std::clamp(ruler.fraction(value), -reach, 1 + reach) : 0;
  }
  Pixel pixel(double x, double y, double reach = 1000) const {
    const double up = bounded(y_, y, reach);
    return {left_ + bounded(x_, x, reach) * (right_ - left_),
            top_ + (flat_ ? up : 1 - up) * (bottom_ - top_)};
  }
  bool can_place(const Series& series, size_t i) const {
    return x_.can_place(series.x[i]) && y_.can_place(series.y[i]);
  }
  static const char* color(const Series& series) {
    return palette[series.color.value_or(0) % palette.size()];
  }

  void paint_run(const std::vector<Pixel>& run, const Series& series) {
    if (series.mark != Mark::points)
      canvas_.stroke(Canvas::polyline(run), color(series), 1.7, series.mark == Mark::dashed_line);
    if (run.size() > 1 && (series.mark == Mark::line || series.mark == Mark::dashed_line)) return;
    for (const Pixel& p : run) canvas_.dot(p, color(series));
  }

  /// The title and the legend, which push the plot down.
  void paint_heading() {
    if (!chart_.title.empty()) {
      top_ += line_height + 3;
      canvas_.write({10, top_ - 12}, fitted(chart_.title, 0.9 * (chart_.width - 20)), "start",
                    R"( font-size="13" font-weight="bold")");
    }
    double x = HUGE_VAL;
    for (const Series& series : series_) {
      if (series.name.empty()) continue;
      const std::string name = fitted(series.name, chart_.width - 50);
      if (x + 24 + width_of(name) > chart_.width) {
        if (top_ > chart_.height / 2.0) return canvas_.write({x, top_ - 10}, "\u2026", "start");
        x = 12;
        top_ += line_height;
      }
      const double y = top_ - 14;
      if (series.mark == Mark::bars) {
        canvas_.fill(Canvas::box({x + 5, y - 5}, {x + 16, y + 5}), color(series));
      } else if (series.mark == Mark::points || series.mark == Mark::line_and_points) {
        paint_run({{x + 11, y}}, series);
      } else {
        paint_run({{x, y}, {x + 16, y}}, series);
      }
      canvas_.write({x + 21, y + 4}, name, "start");
      x += 34 + width_of(name);
    }
  }

  void paint_axes() {
    bottom_ = std::max(top_ + 10, chart_.height - (chart_.x.label.empty() ? 24.0 : 41.0));
    std::vector<Ruler::Tick> rows = y_.ticks(static_cast<int>((bottom_ - top_) / 24));
    double widest = 0;
    for (Ruler::Tick& tick : rows) {
      tick.label = fitted(tick.label, 0.45 * chart_.width);
      widest = std::max(widest, width_of(tick.label));
    }
    left_ = std::ceil(widest) + (chart_.y.label.empty() ? 14 : 32);
    right_ = std::max(left_ + 10, chart_.width - 16.0);

    std::string rules;
    for (const auto& [value, label] : rows) {
      const double y = pixel(0, value).y;
      if (!flat_) rules += Canvas::segment({left_, y}, {right_, y});
      canvas_.write({left_ - 6, y + 4}, label, "end");
    }
    const std::vector<Ruler::Tick> columns = x_.ticks(static_cast<int>((right_ - left_) / 52));
    std::string frame = Canvas::segment({left_, bottom_}, {right_, bottom_});
    for (const auto& [value, label] : columns) {
      const double x = pixel(value, 0).x;
      const double room = (right_ - left_) / static_cast<double>(columns.size());
      if (flat_) rules += Canvas::segment({x, top_}, {x, bottom_});
      frame += Canvas::segment({x, bottom_}, {x, bottom_ + 4});
      canvas_.write({x, bottom_ + 17}, chart_.x.names.empty() ? label : fitted(label, room),
                    "middle");
    }
    canvas_.stroke(rules, "#e8e8e8", 1);
    canvas_.stroke(frame, "#888", 1);
    canvas_.write({(left_ + right_) / 2, chart_.height - 7.0},
                  fitted(chart_.x.label, right_ - left_), "middle", R"( fill="#666")");
    canvas_.write({-(top_ + bottom_) / 2, 17}, fitted(chart_.y.label, bottom_ - top_ + 40),
                  "middle", R"x( fill="#666" transform="rotate(-90)")x");
  }

  void paint_guides() {
    std::string path;
    for (const double x : chart_.x.guides) {
      if (x_.covers(x)) path += Canvas::segment({pixel(x, 0).x, top_}, {pixel(x, 0).x, bottom_});
    }
    for (const double y : chart_.y.guides) {
      if (y_.covers(y)) path += Canvas::segment({left_, pixel(0, y).y}, {right_, pixel(0, y).y});
    }
    canvas_.stroke(path, "#444", 0.6);
  }

  /// Where the bars of the `rank`-th series start and end, from their position.
  std::pair<double, double> bar_edges(int rank) const {
    if (chart_.x.names.empty() && !flat_) return {-half_pitch_, half_pitch_};
    const double width = 0.76 / count_bar_series();
    return {-0.38 + rank * width, -0.38 + (rank + 1) * width};
  }

  void paint_bars(const Series& series, int rank) {
    const auto [start, end] = bar_edges(rank);
    std::string path;
    for (size_t i = 0; i < series.x.size(); ++i) {
      if (!can_place(series, i)) continue;
      const double x = series.x[i], y = series.y[i];
      path += flat_ ? Canvas::box(pixel(0, y + start, 0), pixel(x, y + end, 0))
                    : Canvas::box(pixel(x + start, 0, 0), pixel(x + end, y, 0));
    }
    canvas_.fill(path, color(series));
  }

  void paint_curve(const Series& series) {
    std::vector<Pixel> run;
    for (size_t i = 0; i <= series.x.size(); ++i) {
      if (i < series.x.size() && can_place(series, i)) {
        run.push_back(pixel(series.x[i], series.y[i]));
      } else {
        paint_run(run, series);
        run.clear();
      }
    }
  }

  void paint_labels(const Series& series, int rank) {
    const bool bars = series.mark == Mark::bars;
    const auto [start, end] = bars ? bar_edges(rank) : std::pair{0.0, 0.0};
    for (size_t i = 0; i < series.labels.size(); ++i) {
      if (!x_.covers(series.x[i]) || !y_.covers(series.y[i])) continue;
      const double shift = (start + end) / 2;
      const Pixel at = pixel(series.x[i] + (flat_ ? 0 : shift), series.y[i] + (flat_ ? shift : 0));
      const std::string label = fitted(series.labels[i], chart_.width / 3.0);
      const char* style = R"( font-size="11" stroke="#fff" stroke-width="3" paint-order="stroke")";
      const bool fits = at.x + 6 + width_of(label) < chart_.width;
      if (bars && !flat_) {
        canvas_.write({at.x, at.y - 4}, label, "middle", style);
      } else {
        canvas_.write({at.x + (fits ? 6 : -6), at.y + (bars                  ? 4
                                                       : at.y < bottom_ - 16 ? 14
                                                                             : -6)},
                      label, fits ? "start" : "end", style);
      }
    }
  }

  const Chart& chart_;
  std::vector<Series> series_;
  bool flat_;
  double half_pitch_ = half_pitch();
  Ruler x_, y_;
  double left_ = 0, right_ = 0, top_ = 10, bottom_ = 0;  ///< The plot's edges.
  Canvas canvas_{chart_.width, chart_.height, chart_.title};
};

}  // namespace

std::string to_svg(const Chart& chart) {
  STEPGRAD_CHECK(chart.width >= 120 && chart.height >= 60, ValueError,
                 "to_svg: got a size of {} by {}, expected at least 120 by 60 pixels", chart.width,
                 chart.height);
  std::vector<Series> series;
  series.reserve(chart.series.size());
  for (const Series& given : chart.series) series.push_back(completed(given, series.size()));
  return ChartPainter(chart, std::move(series)).paint();
}

void save_svg(const Chart& chart, const std::string& path) {
  write_file_atomically(path, to_svg(chart));
}

}  // namespace stepgrad::quant
