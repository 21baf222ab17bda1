#include <algorithm>
#include <map>
#include <set>
#include <stepgrad/core/io/cell_numbers.hpp>
#include <stepgrad/core/io/records.hpp>
#include <stepgrad/core/io/table.hpp>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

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

/// Whether it has too many numbers to be column names.
bool looks_like_data(const Record& record) {
  const std::vector<Cell>& cells = record.cells;
  const int64_t numbers =
      std::count_if(cells.begin(), cells.end(), [](const Cell& c) { return is_number(c.raw); });
  return 2 * numbers > record.filled() ||
         (numbers > 0 && 2 * numbers == record.filled() && is_number(cells[0].raw));
}

/// The tab, semicolon, bar or comma that gives the most lines from `offset` on the same length.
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

/// The table's first record, past any titles and notes. It has no cells if the text is blank.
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
      const bool data = looks_like_data(record);
      // Column names may have gaps, as above the row numbers that pandas writes.
      if (filled >= usual) return data && 2 * before.filled() > usual ? before : record;
      if (data && filled > 1) return record;
    }
    if (++titles == max_title_records) return record;
    before = record;
  }
  return before;
}

bool holds_all(const Record& record, const std::vector<std::string>& names) {
  std::set<std::string> cells;
  for (const Cell& cell : record.cells) cells.insert(caseless_key(cell.text()));
  return std::all_of(names.begin(), names.end(),
                     [&](auto& name) { return cells.contains(caseless_key(name)); });
}

void check_well_formed(std::string_view text, const Record& record) {
  STEPGRAD_CHECK(record.problem == nullptr, FileError, "line {} {}",
                 line_number(text, record.start), record.problem);
}

/// Returns where the rows start.
size_t find_columns(std::string_view text, size_t offset, const TableOptions& options,
                    TableLayout& layout) {
  Record first = find_first_record(text, offset, layout.separator);
  check_well_formed(text, first);
  STEPGRAD_CHECK(first.filled() > 0, FileError, "it is empty, expected a table");
  layout.has_header =
      options.header.value_or(!looks_like_data(first) || (!options.known_columns.empty() &&
                                                          holds_all(first, options.known_columns)));

  // Spreadsheets pad rows with empty cells. One that the next row fills is a gap, not padding.
  Record second;
  if (first.end < text.size()) second.read(text, first.end, layout.separator);
  second.cells.resize(first.cells.size());
  while (first.cells.back().raw.empty() && second.cells[first.cells.size() - 1].raw.empty())
    first.cells.pop_back();
  for (const Cell& cell : first.cells) {
    layout.columns.push_back(
        layout.has_header ? cell.text() : fmt::format("column {}", layout.columns.size() + 1));
  }
  return layout.has_header ? first.end : first.start;
}

void find_rows(std::string_view text, size_t offset, TableLayout& layout) {
  const char separator = layout.separator;
  const size_t width = layout.columns.size();
  Record record;
  for (size_t end = 0; offset < text.size(); offset = end) {
    end = text.find('\n', offset) + 1;
    const std::string_view line = text.substr(offset, end - offset);
    const bool plain = line[0] > ' ' && line[0] != separator && separator != ' ' &&
                       line.find('"') == std::string_view::npos &&
                       count_of(line, separator) + size_t{1} == width;
    if (!plain) {
      record.read(text, offset, separator);
      end = record.end;
      check_well_formed(text, record);
      if (record.filled() == 0) continue;
      while (record.cells.size() > width && record.cells.back().raw.empty())
        record.cells.pop_back();
      const size_t found = record.cells.size();
      STEPGRAD_CHECK(
          found >= width, FileError,
          "line {}, column {}: the line ends before this cell; got {} cells, expected {}",
          line_number(text, offset), in_quotes(layout.columns[found]), found, width);
      STEPGRAD_CHECK(found == width, FileError,
                     "line {}: got {} cells, expected {}; a cell that holds {} needs quotes",
                     line_number(text, offset), found, width, in_quotes({&separator, 1}));
    }
    layout.row_starts.push_back(offset);
  }
  STEPGRAD_CHECK(!layout.row_starts.empty(), FileError, "it has column names but no rows{}",
                 width == 1 ? "; if its line holds several cells, set the option separator" : "");
}

/// "1.234" and "1,234" are numbers with either mark, so the first cell that is not like them
/// decides.
std::optional<char> find_decimal(std::string_view text, const TableLayout& layout) {
  const char separator = layout.separator;
  const auto rows_hold = [&](char letter) {
    return text.find(letter, layout.row_starts[0]) != std::string_view::npos;
  };
  if (separator == ',' && !rows_hold('"')) return '.';
  if (!rows_hold(',') && (separator != ';' || !rows_hold('.'))) return '.';
  bool doubtful = false;
  Record record;
  for (const size_t start : layout.row_starts) {
    record.read(text, start, separator);
    for (const Cell& cell : record.cells) {
      if (cell.raw.find_first_of(".,") == std::string_view::npos) continue;
      const bool point = parse_number(cell.raw, '.').has_value();
      if (point != parse_number(cell.raw, ',').has_value()) return point ? '.' : ',';
      // Only where semicolons separate is "1.234" likely to mean a thousand.
      doubtful |= point && (separator == ';' || cell.raw.find(',') != std::string_view::npos);
    }
  }
  return doubtful ? std::nullopt : std::optional('.');
}

}  // namespace

TableLayout find_table_layout(std::string_view text, const TableOptions& options) {
  size_t offset = 0;
  for (int64_t line = 0; line < options.skip_lines && offset < text.size(); ++line)
    offset = text.find('\n', offset) + 1;
  TableLayout layout;
  layout.separator = options.separator ? *options.separator : find_separator(text, offset);
  find_rows(text, find_columns(text, offset, options, layout), layout);
  layout.decimal = options.decimal ? options.decimal : find_decimal(text, layout);
  return layout;
}

}  // namespace stepgrad
