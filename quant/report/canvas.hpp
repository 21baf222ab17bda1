#pragma once

#include <string>
#include <vector>

namespace stepgrad::quant {

struct Pixel {
  double x, y;
};

/// Writes the elements of one SVG picture. Texts are escaped; styles and colors are not.
class Canvas {
 public:
  Canvas(int width, int height, const std::string& description);

  // Paths, which may be joined with `+`. A polyline keeps four points in each column of pixels.
  static std::string segment(Pixel from, Pixel to);
  static std::string box(Pixel corner, Pixel opposite);
  static std::string polyline(const std::vector<Pixel>& points);

  void stroke(const std::string& path, const char* color, double width, bool dashed = false);
  void fill(const std::string& path, const char* color);
  void dot(Pixel at, const char* color);
  /// `anchor` is "start", "middle" or "end". `style` is more attributes, each after a space.
  void write(Pixel at, const std::string& label, const char* anchor, const char* style = "");

  /// What is drawn between these two is cut off outside the box.
  void begin_clip(Pixel top_left, Pixel bottom_right);
  void end_clip() { out_ += "</svg>"; }

  std::string finish() const { return out_ + "</svg>\n"; }

 private:
  std::string out_;
};

}  // namespace stepgrad::quant
