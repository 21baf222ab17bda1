#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <stepgrad/quant/report/text.hpp>
#include <vector>

namespace stepgrad::quant::text {
namespace {

/// The bytes in the first character, or 0 if that is not printable UTF-8.
size_t printable_length(std::string_view text) {
  int32_t code = 0;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  const bool barred_from_xml = code == 0xfffe || code == 0xffff;
  return length < 0 || utf8proc_category(code) == UTF8PROC_CATEGORY_CC || barred_from_xml ? 0
                                                                                          : length;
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
