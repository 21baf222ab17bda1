#pragma once

// For looking into generated HTML, SVG and DOT.

#include <string>
#include <vector>

namespace stepgrad::testing {

/// Would end a text, an attribute or a label, and start something else. It has no dot, so it can
/// name a module.
inline const std::string hostile_name = "</title><script>\"'&lt;\\\"];x->y\n\x01\xff\xc3{}";

/// Each stretch of `text` from `start` to the next `end`, without those two.
inline std::vector<std::string> all_between(const std::string& text, const std::string& start,
                                            const std::string& end) {
  std::vector<std::string> found;
  for (size_t at = text.find(start); at != std::string::npos; at = text.find(start, at)) {
    at += start.size();
    found.push_back(text.substr(at, text.find(end, at) - at));
  }
  return found;
}

/// The characters that give markup its structure, which no name may add to.
inline std::string skeleton(std::string markup) {
  std::erase_if(markup, [](char c) {
    return std::string_view("<>\"'\xff\xc3").find(c) == std::string_view::npos &&
           static_cast<unsigned char>(c) >= 0x20;
  });
  return markup;
}

}  // namespace stepgrad::testing
