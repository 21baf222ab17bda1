#include <cmath>
#include <stepgrad/quant/report/chart.hpp>
#include <stepgrad/quant/report/text.hpp>

#include "support/markup.hpp"
#include "support/scratch.hpp"
#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::Mark;

namespace {

std::vector<double> dots(const std::string& svg, const std::string& coordinate) {
  std::vector<double> values;
  for (const std::string& number : all_between(svg, " c" + coordinate + "=\"", "\""))
    values.push_back(std::stod(number));
  return values;
}

/// Where the text `label` is written.
double place_of(const std::string& svg, const std::string& label, const std::string& coordinate) {
  for (const std::string& element : all_between(svg, "<text", "</text>")) {
    if (element.ends_with(">" + label))
      return std::stod(all_between(element, " " + coordinate + "=\"", "\"").at(0));
  }
  FAIL("no text " << label);
  return 0;
}

struct Box {
  double x0, y0, x1, y1;
};

std::vector<Box> bars(const std::string& svg) {
  std::vector<Box> boxes;
  for (const std::string& path : all_between(svg, "M", "Z")) {
    Box b{};
    if (std::sscanf(path.c_str(), "%lf %lfH%lfV%lf", &b.x0, &b.y0, &b.x1, &b.y1) == 4)
      boxes.push_back(b);
  }
  return boxes;
}

}  // namespace

TEST_CASE("points stand at their ticks, on a linear and a log axis") {
  const std::string svg =
      quant::to_svg({.x = {.log = true},
                     .series = {{.x = {1, 10, 1000}, .y = {-4, -3, -1}, .mark = Mark::points}}});
  const std::vector<double> x = dots(svg, "x"), y = dots(svg, "y");
  REQUIRE(x.size() == 3);
  CHECK(x[2] - x[1] == Approx(2 * (x[1] - x[0])).margin(0.3));
  CHECK(y[1] - y[2] == Approx(2 * (y[0] - y[1])).margin(0.3));
  CHECK(y[2] < y[0]);
  CHECK(place_of(svg, "10", "x") == Approx(x[1]).margin(0.11));
  CHECK(place_of(svg, "-3", "y") == Approx(y[1] + 4).margin(0.11));
}

TEST_CASE("bars grow from zero, side by side, and lie flat under names on y") {
  const std::vector<Box> upright = bars(quant::to_svg(
      {.x = {.names = {"a", "b"}},
       .series = {{.y = {90, 30}, .mark = Mark::bars}, {.y = {45, -30}, .mark = Mark::bars}}}));
  REQUIRE(upright.size() == 4);
  const auto height = [&](int i) { return upright[i].y0 - upright[i].y1; };
  CHECK(height(0) == Approx(3 * height(1)).margin(0.5));
  CHECK(height(3) == Approx(-height(1)).margin(0.3));
  CHECK(upright[2].x0 == Approx(upright[0].x1));

  const std::vector<Box> flat = bars(
      quant::to_svg({.y = {.names = {"a", "b"}}, .series = {{.x = {4, 2}, .mark = Mark::bars}}}));
  REQUIRE(flat.size() == 2);
  CHECK(flat[0].x1 - flat[0].x0 == Approx(2 * (flat[1].x1 - flat[1].x0)).margin(0.3));
  CHECK(flat[0].y1 < flat[1].y0);
}

TEST_CASE("any numbers give a chart whose points are all inside it") {
  const std::vector<double> values =
      GENERATE(std::vector<double>{}, std::vector<double>{0, 0}, std::vector<double>{-5},
               std::vector<double>{NAN, INFINITY, 2}, std::vector<double>{1e-320, 1e308, -1e308},
               std::vector<double>{1e-200, 1e200}, std::vector<double>{1e15, 1e15 + 1});
  const bool log = GENERATE(false, true);
  for (const Mark mark : {Mark::line_and_points, Mark::bars}) {
    const std::string svg = quant::to_svg(
        {.x = {.log = log}, .y = {.log = log}, .series = {{"", values, values, mark}}});
    CHECK_THAT(svg, !mentions("nan") && !mentions("inf"));
    CHECK(all_between(svg, "<text", ">").size() >= 4);
    for (const double x : dots(svg, "x")) CHECK((x > 0 && x < 640));
    for (const double y : dots(svg, "y")) CHECK((y > 0 && y < 360));
  }
}

TEST_CASE("a long curve makes a small file, and keeps its one spike") {
  std::vector<double> values(200000, 1.0);
  values[123456] = 2;
  const std::string svg =
      quant::to_svg({.series = {{.y = values}, {.y = {2}, .mark = Mark::points}}});
  CHECK(svg.size() < 40000);
  const std::string top = all_between(svg, " cy=\"", "\"").at(0);
  CHECK_THAT(all_between(svg, "<path d=\"", "\"").back(), mentions(" " + top + "L"));
}

TEST_CASE("names stay text in a chart") {
  const auto chart = [](const std::string& name) {
    return quant::to_svg({.title = name,
                          .x = {.label = name, .names = {name}},
                          .y = {.label = name},
                          .series = {{name, {0}, {1}, Mark::points, {name}}}});
  };
  CHECK(skeleton(chart(hostile_name)) == skeleton(chart("tame")));
  CHECK(quant::text::as_markup("<a & \"b\">") == "&lt;a &amp; &quot;b&quot;&gt;");
  CHECK(quant::text::as_markup("größe 層 😀") == "größe 層 😀");
  // An overlong '<', and a surrogate.
  CHECK(quant::text::as_markup("\xc0\xbc\xed\xa0\x80") == "\uFFFD\uFFFD\uFFFD\uFFFD\uFFFD");
  CHECK(quant::text::shortened("äöüßäöü", 5) == "äö…öü");
}

TEST_CASE("a chart that makes no sense is refused, and no file is written") {
  const Scratch folder;
  const auto save = [&](const quant::Chart& chart) {
    quant::save_svg(chart, folder.path("c.svg"));
  };
  CHECK_THROWS_WITH(save({.series = {{.x = {1, 2}, .y = {1}}}}), mentions("2 x, 1 y"));
  CHECK_THROWS_WITH(save({.x = {.log = true, .min = 0}}), mentions("above 0"));
  CHECK_THROWS_WITH(save({.y = {.min = 2, .max = 1}}), mentions("min below max"));
  CHECK_THROWS_WITH(save({.width = 0}), mentions("at least 120"));
  CHECK(folder.names().empty());
  save({.title = "t"});
  CHECK(folder.read("c.svg") == quant::to_svg({.title = "t"}));
}
