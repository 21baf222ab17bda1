#pragma once

#include <optional>
#include <string_view>

namespace stepgrad {

/// The finite number in a cell whose decimal mark is '.' or ','. The other of the two, a space or
/// an apostrophe may stand between thousands.
std::optional<double> parse_number(std::string_view cell, char decimal);

inline bool is_number(std::string_view cell) {
  return parse_number(cell, '.') || parse_number(cell, ',');
}

}  // namespace stepgrad
