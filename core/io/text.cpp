#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <stepgrad/core/io/cell_numbers.hpp>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

bool is_ascii(std::string_view bytes) {
  char all = 0;
  for (const char byte : bytes) all = static_cast<char>(all | byte);
  return (all & 0x80) == 0;
}

const uint8_t* utf8_of(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

int32_t as_plain_space(int32_t letter, void* /*unused*/) {
  return utf8proc_category(letter) == UTF8PROC_CATEGORY_ZS ? ' ' : letter;
}

std::string normalized(std::string_view text, int more_options) {
  if (text.size() > 1024) return std::string(text);  // Sorting a run of accents is quadratic.
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_IGNORE |
                                                      UTF8PROC_STRIPCC | more_options);
  uint8_t* mapped = nullptr;
  const auto size = utf8proc_map_custom(utf8_of(text), std::ssize(text), &mapped, options,
                                        as_plain_space, nullptr);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(mapped, std::free);
  std::string key;
  for (int64_t i = 0; i < size; ++i) {
    if (mapped[i] == ' ') continue;
    if (!key.empty() && mapped[i - 1] == ' ') key += ' ';
    key += static_cast<char>(mapped[i]);
  }
  return key.empty() ? std::string(text) : key;
}

std::string escaped(std::string_view text, bool invisible_too) {
  std::string result;
  while (!text.empty()) {
    int32_t letter = 0;
    const auto length = utf8proc_iterate(utf8_of(text), std::ssize(text), &letter);
    const auto kind = length > 0 ? utf8proc_category(letter) : UTF8PROC_CATEGORY_CC;
    const bool invisible =
        letter != ' ' && kind >= UTF8PROC_CATEGORY_ZS && kind <= UTF8PROC_CATEGORY_CF;
    if (kind == UTF8PROC_CATEGORY_CC) {
      result += fmt::format("\\x{:02x}", length > 0 ? letter : *utf8_of(text));
    } else if (invisible && invisible_too) {
      result += fmt::format("\\u{:04x}", letter);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<int64_t>(length, 1));
  }
  return result;
}

}  // namespace

std::string decode_text(std::string bytes, const std::string& encoding) {
  if (encoding == "UTF-8" && is_ascii(bytes)) return bytes;
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  STEPGRAD_CHECK(reinterpret_cast<intptr_t>(opened) != -1, ValueError,
                 "got the encoding {}, expected one such as UTF-8 or windows-1252",
                 in_quotes(encoding));
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);

  std::string text, piece(std::min<size_t>(bytes.size() + 16, 1 << 16), '\0');
  text.reserve(bytes.size() + 1);
  char* from = bytes.data();
  for (size_t left = bytes.size(); left > 0;) {
    char* to = piece.data();
    size_t room = piece.size();
    const bool valid = iconv(opened, &from, &left, &to, &room) != SIZE_MAX || errno == E2BIG;
    text.append(piece.data(), to);
    STEPGRAD_CHECK(valid, FileError,
                   "line {} is not {} text; save it as UTF-8, or set the option encoding, as to "
                   "windows-1252",
                   std::count(text.begin(), text.end(), '\n') + 1, encoding);
  }
  return text;
}

std::string spelling_key(std::string_view text) { return normalized(text, 0); }
std::string caseless_key(std::string_view text) { return normalized(text, UTF8PROC_CASEFOLD); }

std::string printable(std::string_view text) { return escaped(text, false); }

std::string in_quotes(std::string_view text) {
  size_t kept = std::min<size_t>(text.size(), 60);
  while (kept > 0 && kept < text.size() && (text[kept] & 0xc0) == 0x80) --kept;  // Whole letters.
  return "'" + escaped(text.substr(0, kept), true) + (kept < text.size() ? "...'" : "'");
}

std::string in_quotes(const std::vector<std::string>& texts) {
  constexpr size_t most = 12;
  std::string list;
  for (size_t i = 0; i < std::min(texts.size(), most); ++i)
    list += (i > 0 ? ", " : "") + in_quotes(texts[i]);
  return texts.size() > most ? fmt::format("{} and {} more", list, texts.size() - most) : list;
}

std::string csv_cell(std::string_view text) {
  const size_t first = std::min(text.find_first_not_of(' '), text.size());
  const bool formula = text.find_first_of("=+-@\t\r\n", first) == first && !parse_number(text, '.');
  std::string cell = formula ? "'" : "";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return text.find_first_of(",;\"\t\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

}  // namespace stepgrad
