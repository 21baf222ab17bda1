#include <algorithm>
#include <stepgrad/core/io/records.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

std::string_view trimmed(const char* first, const char* last) {
  while (first < last && (*first == ' ' || *first == '\t')) ++first;
  while (first < last && (last[-1] == ' ' || last[-1] == '\t')) --last;
  return {first, last};
}

size_t closing_quote(std::string_view text, size_t opening) {
  size_t at = text.find('"', opening + 1);
  while (at != std::string_view::npos && text[at + 1] == '"') at = text.find('"', at + 2);
  return at;
}

}  // namespace

std::string Cell::text() const {
  std::string result;
  for (size_t i = 0; i < raw.size(); i += quoted && raw[i] == '"' ? 2 : 1) result += raw[i];
  return result;
}

int64_t count_of(std::string_view text, char letter) {
  // A block's count fits a byte, so the loop takes whole vectors at a time.
  constexpr size_t block = 240;
  int64_t total = 0;
  for (size_t start = 0; start < text.size(); start += block) {
    uint8_t count = 0;
    for (const char c : text.substr(start, block)) count += c == letter ? 1 : 0;
    total += count;
  }
  return total;
}

Cell CellCursor::next() {
  const char* end = at;  // The text's last '\n' stops each scan.
  while (*end == ' ') ++end;
  Cell cell{.quoted = *end == '"'};
  if (cell.quoted) {
    const size_t closing = closing_quote(text, end - text.data());
    if (closing == std::string_view::npos) {
      problem = "has a quote that is never closed";
      return {};
    }
    cell.raw = trimmed(end + 1, text.data() + closing);
    end = text.data() + closing + 1;
  }
  const char* first = end;
  while (*end != separator && *end != '\n') ++end;
  const std::string_view bare = trimmed(first, end);
  if (!cell.quoted) cell.raw = bare;
  if (cell.quoted && !bare.empty()) problem = "has text after a closing quote";
  at = end + 1;
  return cell;
}

void CellCursor::skip(int64_t cells) {
  // Where there are no quotes, separators can be counted a stretch at a time.
  constexpr int64_t stretch = 32;
  const char* ahead = at;
  for (; separator != ' ' && text.end() - ahead > stretch; ahead += stretch) {
    uint8_t separators = 0, quotes = 0;
    for (int64_t i = 0; i < stretch; ++i) {
      separators += ahead[i] == separator ? 1 : 0;
      quotes += ahead[i] == '"' ? 1 : 0;
    }
    if (quotes > 0 || separators >= cells) break;
    cells -= separators;
  }
  while (ahead > at && ahead[-1] != separator) --ahead;
  for (at = ahead; cells > 0; --cells) next();
}

void Record::read(std::string_view text, size_t offset, char separator) {
  cells.clear();
  start = offset;
  CellCursor cursor{text, separator, text.data() + offset};
  do {
    cells.push_back(cursor.next());
    STEPGRAD_CHECK(std::ssize(cells) <= max_table_columns, FileError,
                   "line {} has more than {} cells; save so wide an array as npy",
                   line_number(text, offset), max_table_columns);
  } while (cursor.problem == nullptr && cursor.at[-1] != '\n');
  problem = cursor.problem;
  end = problem != nullptr ? text.find('\n', start) + 1 : cursor.at - text.data();
}

int64_t Record::filled() const {
  return std::count_if(cells.begin(), cells.end(), [](const Cell& c) { return !c.raw.empty(); });
}

}  // namespace stepgrad
