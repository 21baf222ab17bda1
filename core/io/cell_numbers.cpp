#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <stepgrad/core/io/cell_numbers.hpp>

namespace stepgrad {
namespace {

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value)) return {};
  return value;
}

/// The bytes of the thousands mark that `text` starts with, or 0.
size_t thousands_mark(std::string_view text, char decimal) {
  for (const std::string_view mark :
       {decimal == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2019"}) {
    if (text.starts_with(mark)) return mark.size();
  }
  return 0;
}

size_t leading_digits(std::string_view text) {
  size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  return count;
}

}  // namespace

std::optional<double> parse_number(std::string_view cell, char decimal) {
  if (decimal == '.') {
    if (const auto value = parse_plain(cell)) return value;
  }
  // Rewrites the cell in the plain form.
  std::array<char, 128> plain;
  if (cell.size() > plain.size()) return {};
  char* end = plain.data();
  const auto keep = [&](size_t count) {
    end = std::copy_n(cell.begin(), count, end);
    cell.remove_prefix(count);
  };
  for (const std::string_view sign : {"+", "-", "\u2212"}) {
    if (!cell.starts_with(sign)) continue;
    cell.remove_prefix(sign.size());
    if (sign != "+") *end++ = '-';
    break;
  }

  const size_t first_group = leading_digits(cell);
  const bool may_group = first_group >= 1 && first_group <= 3 && cell[0] != '0';
  keep(first_group);
  while (!cell.empty() && cell[0] != decimal && cell[0] != 'e' && cell[0] != 'E') {
    const size_t mark = thousands_mark(cell, decimal);
    cell.remove_prefix(mark);
    if (mark == 0 || !may_group || leading_digits(cell) != 3) return {};
    keep(3);
  }
  if (cell.starts_with(decimal)) {
    *end++ = '.';
    cell.remove_prefix(1);
  }
  keep(cell.size());
  return parse_plain({plain.data(), end});
}

}  // namespace stepgrad
