#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <stepgrad/core/io/cell_numbers.hpp>
#include <stepgrad/core/io/input_file.hpp>
#include <stepgrad/core/io/raw_array.hpp>
#include <stepgrad/core/io/records.hpp>
#include <stepgrad/core/io/table.hpp>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>

namespace stepgrad {
namespace {

constexpr int64_t cost_of_a_cell = 30;  // In floats streamed, for parallel_for.

/// UTF-8 without a byte-order mark, in which every line ends in '\n'.
std::string plain_text(std::string&& bytes, const std::string& encoding) {
  STEPGRAD_CHECK(!bytes.starts_with("PK\x03\x04") && !bytes.starts_with("\x1f\x8b"), FileError,
                 "it is a workbook or an archive; unpack it, or save it as CSV");
  const bool utf8 = bytes.starts_with("\xef\xbb\xbf");
  const bool utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  if (utf8) bytes.erase(0, 3);
  std::string text = decode_text(std::move(bytes), utf8 ? "UTF-8" : utf16 ? "UTF-16" : encoding);
  text += '\n';

  size_t kept = std::min(text.find('\r'), text.size());
  for (size_t at = kept; at < text.size();) {  // `at` is on a '\r'.
    if (text[++at] != '\n') text[kept++] = '\n';
    const size_t length = std::min(text.find('\r', at), text.size()) - at;
    std::char_traits<char>::move(&text[kept], &text[at], length);
    kept += length;
    at += length;
  }
  text.resize(kept);
  return text;
}

bool holds_all(const Record& record, const std::vector<std::string>& names) {
  std::set<std::string> cells;
  for (const Cell& cell : record.cells) cells.insert(cell.text());
  return std::all_of(names.begin(), names.end(), [&](auto& name) { return cells.contains(name); });
}

void check_table_size(const std::string& name, int64_t bytes, const TableOptions& options) {
  STEPGRAD_CHECK(bytes <= options.max_bytes, FileError,
                 "cannot read '{}': it has {} bytes, and the limit for a table is {}", name, bytes,
                 options.max_bytes);
}

}  // namespace

Table::Table(std::string name, std::string bytes, const TableOptions& options)
    : name_(std::move(name)) {
  STEPGRAD_CHECK(!options.decimal || options.decimal == '.' || options.decimal == ',', ValueError,
                 "table: got the decimal mark '{}', expected '.' or ','", *options.decimal);
  STEPGRAD_CHECK(
      !options.separator ||
          std::string_view("\"\n\r-.0123456789").find(*options.separator) == std::string_view::npos,
      ValueError, "table: a quote, a line end or a part of a number cannot be the separator");
  check_table_size(name_, std::ssize(bytes), options);
  try {
    text_ = plain_text(std::move(bytes), options.encoding);
  } catch (const FileError& error) {
    throw FileError(fmt::format("cannot read '{}': {}", name_, error.what()));
  }
  size_t offset = 0;
  for (int64_t line = 0; line < options.skip_lines && offset < text_.size(); ++line)
    offset = text_.find('\n', offset) + 1;
  separator_ = options.separator ? *options.separator : find_separator(text_, offset);
  find_rows(read_columns(offset, options));
  decimal_ = options.decimal ? options.decimal : find_decimal();
}

/// Returns where the rows start.
size_t Table::read_columns(size_t offset, const TableOptions& options) {
  Record first = find_first_record(text_, offset, separator_);
  STEPGRAD_CHECK(first.problem == nullptr, FileError, "{} {}", line_at(first.start), first.problem);
  STEPGRAD_CHECK(first.filled() > 0, FileError, "'{}' is empty, expected a table", name_);
  has_header_ = options.header.value_or(
      !first.looks_like_data() ||
      (!options.known_columns.empty() && holds_all(first, options.known_columns)));

  // Spreadsheets pad rows with empty cells. One that the next row fills is a gap, not padding.
  Record second;
  if (first.end < text_.size()) second.read(text_, first.end, separator_);
  second.cells.resize(first.cells.size());
  while (first.cells.back().raw.empty() && second.cells[first.cells.size() - 1].raw.empty())
    first.cells.pop_back();
  for (const Cell& cell : first.cells)
    columns_.push_back(has_header_ ? cell.text() : fmt::format("column {}", columns_.size() + 1));
  return has_header_ ? first.end : first.start;
}

/// Each row that it keeps has a cell for every column, so `numbers` allocates no more than the
/// file's size warrants.
void Table::find_rows(size_t offset) {
  const std::string_view text = text_;
  const size_t width = columns_.size();
  Record record;
  for (size_t end = 0; offset < text.size(); offset = end) {
    end = text.find('\n', offset) + 1;
    const std::string_view line = text.substr(offset, end - offset);
    const bool plain = line[0] > ' ' && line[0] != separator_ && separator_ != ' ' &&
                       line.find('"') == std::string_view::npos &&
                       count_of(line, separator_) + size_t{1} == width;
    if (!plain) {
      record.read(text, offset, separator_);
      end = record.end;
      STEPGRAD_CHECK(record.problem == nullptr, FileError, "{} {}", line_at(offset),
                     record.problem);
      if (record.filled() == 0) continue;
      while (record.cells.size() > width && record.cells.back().raw.empty())
        record.cells.pop_back();
      const size_t found = record.cells.size();
      STEPGRAD_CHECK(found >= width, FileError,
                     "{}, column {}: the line ends before this cell; got {} cells, expected {}",
                     line_at(offset), in_quotes(columns_[found]), found, width);
      STEPGRAD_CHECK(found == width, FileError,
                     "{}: got {} cells, expected {}; a cell that holds {} needs quotes",
                     line_at(offset), found, width, in_quotes({&separator_, 1}));
    }
    row_starts_.push_back(offset);
  }
  STEPGRAD_CHECK(rows() > 0, FileError, "'{}' has column names but no rows{}", name_,
                 width == 1 ? "; if its line holds several cells, set the option separator" : "");
}

/// "1.234" and "1,234" are numbers with either mark, so the first cell that is not like them
/// decides.
std::optional<char> Table::find_decimal() const {
  const size_t first = row_starts_[0];
  if (separator_ == ',' && text_.find('"', first) == std::string::npos) return '.';
  const bool commas = text_.find(',', first) != std::string::npos;
  if (!commas && (separator_ != ';' || text_.find('.', first) == std::string::npos)) return '.';
  bool doubtful = false;
  Record record;
  for (const size_t start : row_starts_) {
    record.read(text_, start, separator_);
    for (const Cell& cell : record.cells) {
      if (cell.raw.find_first_of(".,") == std::string_view::npos) continue;
      const bool point = parse_number(cell.raw, '.').has_value();
      if (point != parse_number(cell.raw, ',').has_value()) return point ? '.' : ',';
      // Only where semicolons separate is "1.234" likely to mean a thousand.
      doubtful |= point && (separator_ == ';' || cell.raw.find(',') != std::string_view::npos);
    }
  }
  return doubtful ? std::nullopt : std::optional('.');
}

std::vector<int64_t> Table::find(const std::vector<std::string>& names) const {
  std::multimap<std::string, int64_t> exact, folded;
  for (int64_t column = 0; column < std::ssize(columns_); ++column) {
    exact.emplace(columns_[column], column);
    folded.emplace(lower_case(columns_[column]), column);
  }
  std::vector<int64_t> found;
  for (const std::string& name : names) {
    const auto [first, last] =
        exact.contains(name) ? exact.equal_range(name) : folded.equal_range(lower_case(name));
    if (first != last) {
      STEPGRAD_CHECK(std::next(first) == last, FileError,
                     "'{}' has several columns called {}; rename them", name_, in_quotes(name));
      found.push_back(first->second);
      continue;
    }
    int64_t position = 0;
    const char* end = name.data() + name.size();
    STEPGRAD_CHECK(std::from_chars(name.data(), end, position).ptr == end && position >= 1 &&
                       position <= std::ssize(columns_),
                   FileError, "'{}' has no column {}; it has {}", name_, in_quotes(name),
                   in_quotes(columns_));
    found.push_back(position - 1);
  }
  return found;
}

double Table::number(std::string_view cell, int64_t row, int64_t column) const {
  const std::optional<double> value = parse_number(cell, decimal_.value_or('.'));
  if (value && (decimal_ || value == parse_number(cell, ','))) return *value;
  STEPGRAD_CHECK(!value, FileError,
                 "{}: {} may have a decimal mark or a thousands mark; set the option decimal to "
                 "'.' or ','",
                 place(row, column), in_quotes(cell));
  STEPGRAD_CHECK(!is_number(cell), FileError, "{}: got {}, but the table's decimal mark is '{}'",
                 place(row, column), in_quotes(cell), decimal_.value_or('.'));
  throw FileError(fmt::format("{}: got {}, expected a number", place(row, column),
                              cell.empty() ? "an empty cell" : in_quotes(cell)));
}

/// `columns` rise. Most cells are parsed as they are passed over, without being split off first.
void Table::read_numbers(int64_t row, const std::vector<int64_t>& columns,
                         double* by_column) const {
  const char separator = separator_, decimal = decimal_.value_or(separator);
  CellCursor cursor{text_, separator, &text_[row_starts_[row]]};
  int64_t next_column = 0;
  for (const int64_t column : columns) {
    if (column > next_column) cursor.skip(column - next_column);
    next_column = column + 1;
    const char* end =
        decimal == separator ? nullptr : parse_short_number(cursor.at, decimal, by_column[column]);
    if (end != nullptr && (*end == separator || *end == '\n')) {
      cursor.at = end + 1;
    } else {
      by_column[column] = number(cursor.next().raw, row, column);
    }
  }
}

Tensor Table::numbers(const std::vector<int64_t>& columns, DType dtype) const {
  STEPGRAD_CHECK(is_floating_point(dtype), TypeError,
                 "numbers: got {}, expected float32 or float64", to_string(dtype));
  for (const int64_t column : columns) check_column(column);
  const int64_t width = std::ssize(columns);
  Tensor result = empty({rows(), width}, dtype);
  prefer_huge_pages(result.mutable_raw_data(), result.nbytes());
  std::vector<int64_t> in_order = columns;
  std::sort(in_order.begin(), in_order.end());
  in_order.erase(std::unique(in_order.begin(), in_order.end()), in_order.end());
  visit_floating(dtype, [&]<class T>() {
    T* const values = result.mutable_data<T>();
    parallel_for(rows(), std::ssize(columns_) * cost_of_a_cell, [&](int64_t begin, int64_t end) {
      std::vector<double> by_column(columns_.size());
      T* to = values + begin * width;
      for (int64_t row = begin; row < end; ++row) {
        read_numbers(row, in_order, by_column.data());
        for (const int64_t column : columns) {
          const double value = by_column[column];
          STEPGRAD_CHECK(std::abs(value) <= std::numeric_limits<T>::max(), FileError,
                         "{}: {} is too large for {}", place(row, column), value, to_string(dtype));
          *to++ = static_cast<T>(value);
        }
      }
    });
  });
  return result;
}

std::vector<std::string> Table::text(int64_t column) const {
  check_column(column);
  std::vector<std::string> cells(row_starts_.size());
  parallel_for(rows(), std::ssize(columns_) * cost_of_a_cell, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      CellCursor cursor{text_, separator_, &text_[row_starts_[row]]};
      cursor.skip(column);
      cells[row] = cursor.next().text();
      STEPGRAD_CHECK(!cells[row].empty(), FileError,
                     "{}: got an empty cell; fill it, or remove the row", place(row, column));
    }
  });
  return cells;
}

std::vector<int64_t> Table::lines() const {
  std::vector<int64_t> lines;
  lines.reserve(row_starts_.size());
  int64_t line = 1;
  size_t counted = 0;
  for (const size_t start : row_starts_) {
    line += count_of({&text_[counted], start - counted}, '\n');
    lines.push_back(line);
    counted = start;
  }
  return lines;
}

std::string Table::place(int64_t row, int64_t column) const {
  check_column(column);
  const bool named = has_header_ && !columns_[column].empty();
  return fmt::format("{}, column {}", line_at(row_starts_.at(row)),
                     named ? in_quotes(columns_[column]) : std::to_string(column + 1));
}

std::string Table::line_at(size_t offset) const {
  return fmt::format("'{}', line {}", name_, count_of({text_.data(), offset}, '\n') + 1);
}

void Table::check_column(int64_t column) const {
  STEPGRAD_CHECK(column >= 0 && column < std::ssize(columns_), IndexError,
                 "table: got column {}, expected 0 to {}", column, columns_.size() - 1);
}

Table read_table(const std::string& path, const TableOptions& options) {
  const InputFile file(path);
  check_table_size(path, file.size(), options);
  std::string bytes;
  bytes.reserve(file.size() + 1);  // With room for a last line end.
  prefer_huge_pages(bytes.data(), file.size());
  bytes.resize(file.size());
  file.read(0, bytes.data(), file.size());
  return {path, std::move(bytes), options};
}

}  // namespace stepgrad
