#include <algorithm>
#include <cmath>
#include <ostream>
#include <stepgrad/core/autograd/node.hpp>
#include <stepgrad/core/ops/joining.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/printing.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

constexpr int64_t summary_threshold = 1000;
constexpr int64_t edge_items = 3;
constexpr size_t line_width = 80;
constexpr std::string_view prefix = "tensor(";

/// The elements as text, in one style and padded to one width.
struct Cells {
  std::vector<std::string> texts;
  size_t width = 1;

  void add(std::string text, bool sets_width = true) {
    if (sets_width) width = std::max(width, text.size());
    texts.push_back(std::move(text));
  }
};

Cells real_cells(const std::vector<double>& values) {
  const auto telling = [](double value) { return std::isfinite(value) && value != 0; };
  double smallest = HUGE_VAL;
  double largest = 0;
  bool whole = true;
  for (const double value : values) {
    if (!telling(value)) continue;
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
    whole &= value == std::ceil(value);
  }
  const bool scientific = largest / smallest > 1000 || largest > 1e8 || smallest < 1e-4;
  Cells cells;
  for (const double value : values) {
    std::string text =
        scientific ? fmt::format("{:.4e}", value) : fmt::format("{:.{}f}", value, whole ? 0 : 4);
    if (whole && !scientific && std::isfinite(value)) text += '.';
    cells.add(std::isnan(value) ? "nan" : text, telling(value));
  }
  return cells;
}

Cells cells_of(const Tensor& x) {
  if (is_floating_point(x.dtype())) return real_cells(x.to_vector<double>());
  Cells cells;
  for (const int64_t value : x.to_vector<int64_t>()) {
    cells.add(x.dtype() == bool_ ? (value != 0 ? "True" : "False") : std::to_string(value));
  }
  return cells;
}

class Printer {
 public:
  explicit Printer(const Tensor& x) : whole_(x.shape()) {
    Tensor shown = x;
    for (int axis = 0; axis < x.dim() && x.numel() > summary_threshold; ++axis) {
      if (x.size(axis) <= 2 * edge_items) continue;
      shown = cat({shown.slice(axis, {0, edge_items}), shown.slice(axis, {-edge_items})}, axis);
    }
    shown_ = shown.shape();
    cells_ = cells_of(shown);
  }

  /// The next block whose first axis is `axis`.
  std::string block(int axis) {
    if (axis == whole_.size()) return fmt::format("{:>{}}", cells_.texts[next_++], cells_.width);
    const int depth = whole_.size() - axis - 1;
    const size_t indent = prefix.size() + axis;
    std::vector<std::string> parts(shown_[axis]);
    for (std::string& part : parts) part = block(axis + 1);
    if (shown_[axis] < whole_[axis])
      parts.insert(parts.begin() + edge_items, depth == 0 ? " ..." : "...");

    const size_t per_line =
        depth > 0 ? 1 : std::max<size_t>((line_width - indent) / (cells_.width + 2), 1);
    std::string new_line = ",";
    new_line.append(std::max(depth, 1), '\n').append(indent + 1, ' ');
    std::string text = parts[0];
    for (size_t i = 1; i < parts.size(); ++i)
      text += (i % per_line == 0 ? new_line : ", ") + parts[i];
    return fmt::format("[{}]", text);
  }

 private:
  Shape whole_, shown_;
  Cells cells_;
  size_t next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& x) {
  if (!x.defined()) return "None";
  const Unobserved unobserved;
  const bool is_empty = x.numel() == 0;
  std::string text = std::string(prefix) + (is_empty ? "[]" : Printer(x).block(0));
  if (is_empty && x.dim() != 1) text += ", size=" + to_string(x.shape());
  const bool evident =
      x.dtype() == float32 || (!is_empty && (x.dtype() == int64 || x.dtype() == bool_));
  if (!evident) text += fmt::format(", dtype={}", to_string(x.dtype()));
  if (x.requires_grad()) {
    text += x.is_leaf() ? ", requires_grad=True" : ", grad_fn=<" + x.impl().node->name + ">";
  }
  return text + ")";
}

std::ostream& operator<<(std::ostream& stream, const Tensor& x) { return stream << to_string(x); }
std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace stepgrad
