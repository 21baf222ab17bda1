#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stepgrad::quant {

enum class Mark { line, dashed_line, points, line_and_points, bars };

/// Points that are not finite, or not above 0 on a log axis, are left out.
struct Series {
  std::string name{};       ///< For the legend, which leaves out a series without one.
  std::vector<double> x{};  ///< If `x` or `y` is empty, it is 0, 1, 2 and so on.
  std::vector<double> y{};
  Mark mark = Mark::line;
  std::vector<std::string> labels{};  ///< None, or one to write beside each point.
  std::optional<size_t> color{};      ///< An index into the palette. By default, the series' own.
};

struct Axis {
  std::string label{};
  bool log = false;
  std::optional<double> min{}, max{};  ///< By default, the axis covers the data.
  /// Stand for the positions 0, 1, 2 and so on, in place of numbers. Bars of several series then
  /// stand side by side. With names on `y`, bars lie flat and the first is at the top.
  std::vector<std::string> names{};
  std::vector<double> guides{};  ///< Positions of thin lines across the plot.
};

struct Chart {
  std::string title{};
  Axis x{}, y{};
  std::vector<Series> series{};
  int width = 640, height = 360;  ///< In pixels.
};

/// One `<svg>` element: a whole file, or a part of an HTML page.
std::string to_svg(const Chart& chart);
void save_svg(const Chart& chart, const std::string& path);

}  // namespace stepgrad::quant
