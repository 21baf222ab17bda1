#include <algorithm>
#include <cmath>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/report/canvas.hpp>
#include <stepgrad/quant/report/text.hpp>

namespace stepgrad::quant {

Canvas::Canvas(int width, int height, const std::string& description)
    : out_(fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" )"
                       R"(viewBox="0 0 {0} {1}" role="img" aria-label="{2}" )"
                       R"(font-family="Helvetica,Arial,sans-serif" font-size="12" fill="#333">)"
                       R"(<rect width="{0}" height="{1}" fill="#fff"/>)",
                       width, height, text::as_markup(description))) {}

std::string Canvas::segment(Pixel from, Pixel to) { return polyline({from, to}); }

std::string Canvas::box(Pixel corner, Pixel opposite) {
  return fmt::format("M{0:.1f} {1:.1f}H{2:.1f}V{3:.1f}H{0:.1f}Z", corner.x, corner.y, opposite.x,
                     opposite.y);
}

std::string Canvas::polyline(const std::vector<Pixel>& points) {
  const auto by_y = [](const Pixel& a, const Pixel& b) { return a.y < b.y; };
  std::string path;
  for (auto first = points.begin(), end = first; first != points.end(); first = end) {
    while (end != points.end() && std::floor(end->x) == std::floor(first->x)) ++end;
    const auto extremes = std::minmax_element(first, end, by_y);
    for (auto p = first; p != end; ++p) {
      if (p == first || p + 1 == end || p == extremes.first || p == extremes.second)
        path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? "M" : "L", p->x, p->y);
    }
  }
  return path;
}

void Canvas::stroke(const std::string& path, const char* color, double width, bool dashed) {
  if (path.empty()) return;
  out_ += fmt::format(
      R"(<path d="{}" fill="none" stroke="{}" stroke-width="{}" stroke-linejoin="round"{}/>)", path,
      color, width, dashed ? R"( stroke-dasharray="5 4")" : "");
}

void Canvas::fill(const std::string& path, const char* color) {
  if (path.empty()) return;
  out_ += fmt::format(R"(<path d="{}" fill="{}" fill-opacity="0.8"/>)", path, color);
}

void Canvas::dot(Pixel at, const char* color) {
  out_ += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.2" fill="{}"/>)", at.x, at.y, color);
}

void Canvas::write(Pixel at, const std::string& label, const char* anchor, const char* style) {
  if (label.empty()) return;
  out_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}"{}>{}</text>)", at.x, at.y,
                      anchor, style, text::as_markup(label));
}

// An inner <svg> clips, and needs no id that could clash with another picture's on the page.
void Canvas::begin_clip(Pixel top_left, Pixel bottom_right) {
  out_ +=
      fmt::format(R"(<svg x="{0}" y="{1}" width="{2}" height="{3}" viewBox="{0} {1} {2} {3}">)",
                  top_left.x, top_left.y, bottom_right.x - top_left.x, bottom_right.y - top_left.y);
}

}  // namespace stepgrad::quant
