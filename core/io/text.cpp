#include <iconv.h>

#include <algorithm>
#include <cerrno>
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

}  // namespace

std::string decode_text(std::string bytes, const std::string& encoding) {
  if (encoding == "UTF-8" && is_ascii(bytes)) return bytes;
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  STEPGRAD_CHECK(reinterpret_cast<intptr_t>(opened) != -1, ValueError,
                 "got the encoding {}, expected one such as UTF-8 or windows-1252",
                 in_quotes(encoding));
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);

  std::string text, piece(1 << 16, '\0');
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

std::string printable(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    auto code = static_cast<uint8_t>(text[i]);
    const bool wide_control =  // U+0080 to U+009F.
        code == 0xc2 && i + 1 < text.size() && static_cast<uint8_t>(text[i + 1]) < 0xa0;
    if (wide_control) code = static_cast<uint8_t>(text[++i]);
    if (wide_control || code < 0x20 || code == 0x7f) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  size_t kept = std::min<size_t>(text.size(), 60);
  while (kept > 0 && kept < text.size() && (text[kept] & 0xc0) == 0x80) --kept;  // Whole letters.
  std::string shown = printable(text.substr(0, kept));
  // An accent stored apart from its letter would make two labels that differ look the same.
  for (size_t at = 0; at + 1 < shown.size(); ++at) {
    if (shown[at] == '\xcc')
      shown.replace(at, 2, fmt::format("\\u{:04x}", 0x300 + (shown[at + 1] & 0x3f)));
  }
  return "'" + shown + (kept < text.size() ? "...'" : "'");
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
