#include <algorithm>
#include <cstdint>
#include <stepgrad/quant/report/text.hpp>
#include <vector>

namespace stepgrad::quant::text {
namespace {

/// The bytes in the first character, or 0 if that is not printable UTF-8.
size_t printable_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first < 0x80) return first >= 0x20 && first != 0x7f ? 1 : 0;
  const size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
  if (first < 0xc0 || first >= 0xf8 || length > text.size()) return 0;
  uint32_t code = first & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xc0U) != 0x80) return 0;
    code = code << 6U | (next & 0x3fU);
  }
  const uint32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool barred_from_xml =
      (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
  return code >= least && code <= 0x10ffff && !barred_from_xml ? length : 0;
}

std::vector<std::string_view> characters(std::string_view text) {
  std::vector<std::string_view> result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result.push_back(length == 0 ? "\uFFFD" : text.substr(0, length));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

using Replacement = std::pair<std::string_view, std::string_view>;

std::string replaced(std::string_view text, std::initializer_list<Replacement> replacements) {
  std::string result;
  for (const std::string_view character : characters(text)) {
    const auto* found = std::find_if(replacements.begin(), replacements.end(),
                                     [&](const Replacement& r) { return r.first == character; });
    result += found == replacements.end() ? character : found->second;
  }
  return result;
}

}  // namespace

std::string as_markup(std::string_view text) {
  return replaced(text,
                  {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

// Graphviz reads entities in plain labels too.
std::string as_dot_label(std::string_view text) {
  return replaced(text, {{"&", "&amp;"}, {"\\", "\\\\"}, {"\"", "\\\""}});
}

size_t count_characters(std::string_view text) { return characters(text).size(); }

std::string shortened(std::string_view text, size_t most) {
  std::vector<std::string_view> kept = characters(text);
  if (kept.size() > most && most > 0) {
    const auto head = static_cast<int64_t>((most - 1) / 2), tail = static_cast<int64_t>(most / 2);
    *kept.erase(kept.begin() + head, kept.end() - tail - 1) = "\u2026";
  }
  std::string result;
  for (const std::string_view character : kept) result += character;
  return result;
}

}  // namespace stepgrad::quant::text
