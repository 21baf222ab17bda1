#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace stepgrad {

/// The finite number in a cell whose decimal mark is '.' or ','. The other of the two, a space or
/// an apostrophe may stand between thousands.
std::optional<double> parse_number(std::string_view cell, char decimal);

/// Reads the commonest kind of number, such as -12.5, from text that goes on after it. Returns
/// where it ends, or null if `parse_number` is needed.
inline const char* parse_short_number(const char* at, char decimal, double& value) {
  // Up to 15 digits and these powers are exact in a double, so one division rounds correctly.
  static constexpr double powers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  static constexpr double signs[] = {1, -1};
  const int negative = *at == '-' ? 1 : 0;
  at += negative;
  uint64_t digits = 0;
  const auto read_digits = [&] {
    const char* first = at;
    for (; *at >= '0' && *at <= '9'; ++at) digits = 10 * digits + (*at - '0');
    return at - first;
  };
  const int64_t whole = read_digits();
  int64_t fraction = 0;
  if (*at == decimal) {
    ++at;
    fraction = read_digits();
  }
  if (whole == 0 || whole + fraction > 15) return nullptr;
  value = static_cast<double>(static_cast<int64_t>(digits)) / powers[fraction] * signs[negative];
  return at;
}

inline bool is_number(std::string_view cell) {
  return parse_number(cell, '.') || parse_number(cell, ',');
}

}  // namespace stepgrad
