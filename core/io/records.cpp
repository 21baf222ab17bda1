#include <algorithm>
#include <map>
#include <stepgrad/core/io/cell_numbers.hpp>
#include <stepgrad/core/io/records.hpp>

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

struct Usual {
  int64_t cells = 0, records = 0;
};

/// The value of `measure` that accounts for the most cells among the first records.
template <class Measure>
Usual usual_length(std::string_view text, size_t offset, char separator, Measure measure) {
  constexpr int sampled_records = 100;
  std::map<int64_t, int64_t> records_by_cells;
  Record record;
  for (int seen = 0; seen < sampled_records && offset < text.size(); offset = record.end) {
    record.read(text, offset, separator);
    if (record.problem == nullptr && record.filled() == 0) continue;
    if (record.problem == nullptr) ++records_by_cells[measure(record)];
    ++seen;
  }
  Usual usual;
  for (const auto& [cells, records] : records_by_cells) {
    if (cells * records >= usual.cells * usual.records) usual = {cells, records};
  }
  return usual;
}

}  // namespace

std::string Cell::text() const {
  std::string result;
  for (size_t i = 0; i < raw.size(); i += quoted && raw[i] == '"' ? 2 : 1) result += raw[i];
  return result;
}

int64_t count_of(std::string_view text, char letter) {
  constexpr size_t block =
      240;  // Its count fits a byte, so the loop takes whole vectors at a time.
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
    if (std::ssize(cells) > max_table_columns) cursor.problem = "has more than 1048576 cells";
  } while (cursor.problem == nullptr && cursor.at[-1] != '\n');
  problem = cursor.problem;
  end = problem != nullptr ? text.find('\n', start) + 1 : cursor.at - text.data();
}

int64_t Record::filled() const {
  return std::count_if(cells.begin(), cells.end(), [](const Cell& c) { return !c.raw.empty(); });
}

bool Record::looks_like_data() const {
  const int64_t numbers =
      std::count_if(cells.begin(), cells.end(), [](const Cell& c) { return is_number(c.raw); });
  return 2 * numbers > filled() ||
         (numbers > 0 && 2 * numbers == filled() && is_number(cells[0].raw));
}

char find_separator(std::string_view text, size_t offset) {
  char best = ',';
  int64_t most_records = 0;
  // The comma is last, and loses ties, because it may be the decimal mark.
  for (const char separator : {'\t', ';', '|', ','}) {
    const Usual usual =
        usual_length(text, offset, separator, [](const Record& r) { return std::ssize(r.cells); });
    if (usual.cells < 2 || usual.records <= most_records) continue;
    best = separator;
    most_records = usual.records;
  }
  return best;
}

Record find_first_record(std::string_view text, size_t offset, char separator) {
  constexpr int max_title_records = 100;
  const int64_t usual =
      usual_length(text, offset, separator, [](const Record& r) { return r.filled(); }).cells;
  Record record, before;
  for (int titles = 0; offset < text.size(); offset = record.end) {
    record.read(text, offset, separator);
    const int64_t filled = record.filled();
    if (record.problem == nullptr) {
      if (filled == 0) continue;
      const bool data = record.looks_like_data();
      // Column names may have gaps, as above the row numbers that pandas writes.
      if (filled >= usual) return data && 2 * before.filled() > usual ? before : record;
      if (data && filled > 1) return record;
    }
    if (++titles == max_title_records) return record;
    before = record;
  }
  return before;
}

}  // namespace stepgrad
