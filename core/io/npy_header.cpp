// An npy file is "\x93NUMPY", two version bytes, the header's length in 2 little-endian bytes (4
// from version 2), the header, and the elements. The header is a Python dictionary:
// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <set>
#include <stepgrad/core/io/npy_header.hpp>
#include <stepgrad/core/io/raw_array.hpp>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

constexpr int64_t max_npy_header_bytes = 1 << 16;

/// Takes Python's tokens off the front of a text.
class PythonTokens {
 public:
  explicit PythonTokens(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) { require(accept(token)); }
  bool at_end() { return accept("") && rest_.empty(); }

  std::string_view string() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect({&quote, 1});
    return text;
  }

  int64_t count() {
    accept("");
    int64_t value = -1;
    const char* end = std::from_chars(rest_.begin(), rest_.end(), value).ptr;
    require(value >= 0);
    rest_ = {end, rest_.end()};
    accept("L");  // As Python 2 wrote them.
    return value;
  }

  /// Calls `item` for each entry of a list that ends in `closer`.
  template <class Item>
  void list(std::string_view closer, Item item) {
    while (!accept(closer)) {
      item();
      if (!accept(",")) return expect(closer);
    }
  }

  void require(bool well_formed) const {
    STEPGRAD_CHECK(well_formed, FileError, "its header is malformed at {}", in_quotes(rest_));
  }

 private:
  std::string_view rest_;
};

void parse_npy_dtype(std::string_view descr, NpyHeader& header) {
  STEPGRAD_CHECK(descr != "|O", FileError,
                 "it holds Python objects; convert them with astype(float) or astype(str)");
  int32_t size = 0;
  if (descr.size() >= 3 && descr.find_first_of("<>|=") == 0 &&
      std::from_chars(descr.begin() + 2, descr.end(), size).ptr == descr.end()) {
    header.big_endian = descr[0] == '>';
    header.kind = descr[1];
  }
  const char kind = header.kind;
  const bool word = size == 2 || size == 4 || size == 8;
  STEPGRAD_CHECK((kind == 'b' && size == 1) || (kind == 'f' && word) ||
                     ((kind == 'i' || kind == 'u') && (size == 1 || word)) ||
                     ((kind == 'S' || kind == 'U') && size > 0),
                 FileError,
                 "its dtype is {}, expected booleans, integers, floats of up to 64 bits or strings",
                 in_quotes(descr));
  header.element_bytes = int64_t{size} * (kind == 'U' ? 4 : 1);
}

NpyHeader parse_npy_dictionary(std::string_view text) {
  NpyHeader header;
  PythonTokens tokens(text);
  std::set<std::string_view> keys;
  tokens.expect("{");
  tokens.list("}", [&] {
    const std::string_view key = tokens.string();
    tokens.require(keys.insert(key).second && tokens.accept(":"));
    if (key == "descr") {
      STEPGRAD_CHECK(!tokens.accept("["), FileError,
                     "it holds records with named fields; save a plain array");
      parse_npy_dtype(tokens.string(), header);
    } else if (key == "fortran_order") {
      header.fortran_order = tokens.accept("True");
      tokens.require(header.fortran_order || tokens.accept("False"));
    } else {
      tokens.require(key == "shape" && tokens.accept("("));
      tokens.list(")", [&] {
        STEPGRAD_CHECK(header.shape.size() < max_rank, FileError, "it has more than {} axes",
                       max_rank);
        header.shape.push_back(tokens.count());
      });
    }
  });
  tokens.require(keys.size() == 3 && tokens.at_end());
  return header;
}

}  // namespace

NpyHeader read_npy_header(const InputFile& file) {
  std::array<char, 12> start{};
  file.read(0, start.data(), std::min<int64_t>(start.size(), file.size()));
  const std::string_view magic(start.data(), 6);
  STEPGRAD_CHECK(!magic.starts_with("PK"), FileError,
                 "it is an archive; unzip it into a folder, and give that folder");
  STEPGRAD_CHECK(magic == "\x93NUMPY", FileError, "it does not begin as an npy file does");
  const int major = static_cast<uint8_t>(start[6]), minor = static_cast<uint8_t>(start[7]);
  STEPGRAD_CHECK(major >= 1 && major <= 3 && minor == 0, FileError,
                 "it has format version {}.{}, expected 1.0, 2.0 or 3.0", major, minor);

  const int64_t text_offset = major == 1 ? 10 : 12;
  int64_t length = 0;
  std::memcpy(&length, &start[8], text_offset - 8);
  STEPGRAD_CHECK(length <= max_npy_header_bytes && text_offset + length <= file.size(), FileError,
                 "it claims a header of {} bytes, expected at most {} and within the file", length,
                 max_npy_header_bytes);
  std::string text(length, ' ');
  file.read(text_offset, text.data(), length);

  NpyHeader header = parse_npy_dictionary(text);
  header.data_offset = text_offset + length;
  const int64_t bytes = claimed_bytes(header.shape, header.element_bytes);
  STEPGRAD_CHECK(bytes == file.size() - header.data_offset, FileError,
                 "its header claims the shape {}, which is {} bytes, but it holds {}",
                 to_string(header.shape), bytes, file.size() - header.data_offset);
  return header;
}

}  // namespace stepgrad
