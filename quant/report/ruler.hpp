#pragma once

#include <stepgrad/quant/report/chart.hpp>

namespace stepgrad::quant {

/// An axis of a chart that has been fitted to its data: where values lie on it, and its ticks.
class Ruler {
 public:
  struct Tick {
    double value;
    std::string label;
  };

  /// Covers `values`. If bars grow along it, it starts at their foot.
  Ruler(const Axis& axis, const std::vector<double>& values, bool has_bars);

  /// Whether the value has a position, on the axis or beyond an end.
  bool can_place(double value) const;
  /// From 0 at the axis' start to 1 at its end.
  double fraction(double value) const;
  bool covers(double value) const;
  /// Round numbers, about `count` of them at most; or the axis' names.
  std::vector<Tick> ticks(int count) const;

 private:
  double warp(double value) const;

  const Axis& axis_;
  double low_ = 0, high_ = 1;  ///< Logarithms, on a log axis.
};

}  // namespace stepgrad::quant
