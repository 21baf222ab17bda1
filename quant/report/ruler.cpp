#include <algorithm>
#include <cmath>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/report/ruler.hpp>

namespace stepgrad::quant {
namespace {

constexpr double largest_placed = 1e300;  // So that differences do not overflow.

/// The least of 1, 2 and 5 times a power of ten that is `least` or more.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

std::vector<double> even_ticks(double low, double high, int count) {
  const double step = round_step((high - low) / count), first = std::ceil(low / step - 1e-6);
  std::vector<double> values;
  for (int i = 0; (first + i) * step <= high + 1e-6 * step && i <= count; ++i)
    values.push_back((first + i) * step);
  return values;
}

/// Between two powers of ten, given by their exponents.
std::vector<double> log_ticks(double low, double high, int count) {
  if (high - low < 1) return even_ticks(std::pow(10, low), std::pow(10, high), count);
  const bool subdivided = 3 * (high - low) <= count || high - low < 2;
  const int stride = static_cast<int>(std::ceil((high - low) / count));
  std::vector<double> values;
  for (int exponent = static_cast<int>(std::floor(low)); exponent <= high + 1e-9; ++exponent) {
    for (const double factor : {1, 2, 5}) {
      if (exponent % stride == 0 && (factor == 1 || subdivided))
        values.push_back(factor * std::pow(10, exponent));
    }
  }
  return values;
}

/// "0.25", "2000", "1e-5" and "1.5e6".
std::string tick_label(double value) {
  if (value == 0) return "0";
  if (std::abs(value) >= 1e-3 && std::abs(value) < 1e6) return fmt::format("{:.10g}", value);
  const std::string exact = fmt::format("{:.9e}", value);
  const size_t e = exact.find('e');
  return fmt::format("{:.10g}e{}", std::stod(exact.substr(0, e)), std::stoi(exact.substr(e + 1)));
}

}  // namespace

Ruler::Ruler(const Axis& axis, const std::vector<double>& values, bool has_bars) : axis_(axis) {
  for (const auto& end : {axis.min, axis.max}) {
    STEPGRAD_CHECK(!end || can_place(*end), ValueError,
                   "to_svg: an axis ends at {}, expected a finite number, above 0 on a log axis",
                   end.value_or(0));
  }
  STEPGRAD_CHECK(axis.min.value_or(-HUGE_VAL) < axis.max.value_or(HUGE_VAL), ValueError,
                 "to_svg: an axis runs from {} to {}, expected min below max", axis.min.value_or(0),
                 axis.max.value_or(0));
  STEPGRAD_CHECK(!axis.log || axis.names.empty(), ValueError,
                 "to_svg: an axis has both names and a log scale; set only one");
  if (!axis.names.empty()) {
    low_ = -0.5;
    high_ = static_cast<double>(axis.names.size()) - 0.5;
    return;
  }
  double low = HUGE_VAL, high = -HUGE_VAL;
  const auto cover = [&](double value) {
    if (!can_place(value)) return;
    low = std::min(low, warp(value));
    high = std::max(high, warp(value));
  };
  for (const double value : values) cover(value);
  for (const double value : axis.guides) cover(value);
  for (const auto& end : {axis.min, axis.max}) cover(end.value_or(NAN));
  if (has_bars) cover(axis.log ? std::pow(10, low) / 2 : 0);
  if (low > high) low = 0, high = 1;
  const double margin = 0.04 * (high - low);
  low_ = axis.min ? warp(*axis.min) : low - (has_bars && (axis.log || low == 0) ? 0 : margin);
  high_ = axis.max ? warp(*axis.max) : high + margin;

  const double magnitude = std::max(std::abs(low_), std::abs(high_));
  if (high_ - low_ > std::max(1e-8 * (axis.log ? 1 : magnitude), 1 / largest_placed)) return;
  const double room = axis.log ? 0.1 : magnitude > 1 / largest_placed ? 0.1 * magnitude : 1;
  low_ = axis.min ? low_ : std::min(low_, high_) - room;
  high_ = axis.max && !axis.min ? high_ : low_ + 2 * room;
}

bool Ruler::can_place(double value) const {
  return std::abs(value) < largest_placed && (!axis_.log || value > 1 / largest_placed);
}

double Ruler::warp(double value) const { return axis_.log ? std::log10(value) : value; }

double Ruler::fraction(double value) const { return (warp(value) - low_) / (high_ - low_); }

bool Ruler::covers(double value) const {
  return can_place(value) && std::abs(fraction(value) - 0.5) <= 0.5 + 1e-6;
}

std::vector<Ruler::Tick> Ruler::ticks(int count) const {
  std::vector<Tick> result;
  for (const std::string& name : axis_.names)
    result.push_back({static_cast<double>(result.size()), name});
  if (!result.empty()) return result;
  count = std::max(count, 4);  // Fewer may leave a single tick, which gives no scale.
  for (const double value : (axis_.log ? log_ticks : even_ticks)(low_, high_, count)) {
    if (covers(value)) result.push_back({value, tick_label(value)});
  }
  return result;
}

}  // namespace stepgrad::quant
