#pragma once

// Keeps a user's names text, whatever bytes they hold. Control characters and broken UTF-8 become
// the replacement character.

#include <string>
#include <string_view>

namespace stepgrad::quant::text {

/// For an element's content or an attribute's value, in HTML and SVG.
std::string as_markup(std::string_view text);
/// For the inside of a quoted Graphviz label.
std::string as_dot_label(std::string_view text);

size_t count_characters(std::string_view text);
/// At most that many characters, with an ellipsis for those cut from the middle.
std::string shortened(std::string_view text, size_t most);

}  // namespace stepgrad::quant::text
