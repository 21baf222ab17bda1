#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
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

void check_table_size(int64_t bytes, const TableOptions& options) {
  STEPGRAD_CHECK(bytes <= options.max_bytes, FileError,
                 "it has {} bytes, and the limit for a table is {}", bytes, options.max_bytes);
}

std::string table_bytes(const InputFile& file, const TableOptions& options) {
  check_table_size(file.size(), options);
  std::string bytes;
  bytes.reserve(file.size() + 1);  // With room for a last line end.
  prefer_huge_pages(bytes.data(), file.size());
  bytes.resize(file.size());
  file.read(0, bytes.data(), file.size());
  return bytes;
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
  naming_file(name_, [&] {
    check_table_size(std::ssize(bytes), options);
    text_ = plain_text(std::move(bytes), options.encoding);
    layout_ = find_table_layout(text_, options);
  });
}

std::vector<int64_t> Table::find(const std::vector<std::string>& names) const {
  if (names.empty()) return {};
  std::multimap<std::string, int64_t> exact, alike;
  for (int64_t column = 0; column < std::ssize(layout_.columns); ++column)
    exact.emplace(layout_.columns[column], column);
  std::vector<int64_t> found;
  for (const std::string& name : names) {
    const bool is_exact = exact.contains(name);
    if (!is_exact && alike.empty()) {
      for (const auto& [column_name, column] : exact)
        alike.emplace(caseless_key(column_name), column);
    }
    const auto [first, last] =
        is_exact ? exact.equal_range(name) : alike.equal_range(caseless_key(name));
    if (first != last) {
      STEPGRAD_CHECK(std::next(first) == last, FileError,
                     "'{}' has several columns called {}; rename them", name_, in_quotes(name));
      found.push_back(first->second);
      continue;
    }
    int64_t position = 0;
    const char* end = name.data() + name.size();
    STEPGRAD_CHECK(std::from_chars(name.data(), end, position).ptr == end && position >= 1 &&
                       position <= std::ssize(layout_.columns),
                   FileError, "'{}' has no column {}; it has {}", name_, in_quotes(name),
                   in_quotes(layout_.columns));
    found.push_back(position - 1);
  }
  return found;
}

double Table::number(std::string_view cell, int64_t row, int64_t column) const {
  const std::optional<double> value = parse_number(cell, layout_.decimal.value_or('.'));
  if (value && (layout_.decimal || value == parse_number(cell, ','))) return *value;
  STEPGRAD_CHECK(!value, FileError,
                 "{}: {} may have a decimal mark or a thousands mark; set the option decimal to "
                 "'.' or ','",
                 place(row, column), in_quotes(cell));
  STEPGRAD_CHECK(!is_number(cell), FileError, "{}: got {}, but the table's decimal mark is '{}'",
                 place(row, column), in_quotes(cell), layout_.decimal.value_or('.'));
  throw FileError(fmt::format("{}: got {}, expected a number", place(row, column),
                              cell.empty() ? "an empty cell" : in_quotes(cell)));
}

/// `columns` rise. Most cells are parsed as they are passed over, without being split off first.
void Table::read_numbers(int64_t row, const std::vector<int64_t>& columns,
                         double* by_column) const {
  const char separator = layout_.separator, decimal = layout_.decimal.value_or(separator);
  CellCursor cursor{text_, separator, &text_[layout_.row_starts[row]]};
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
    parallel_for(rows(), std::ssize(layout_.columns) * cost_of_a_cell,
                 [&](int64_t begin, int64_t end) {
                   std::vector<double> by_column(layout_.columns.size());
                   T* to = values + begin * width;
                   for (int64_t row = begin; row < end; ++row) {
                     read_numbers(row, in_order, by_column.data());
                     for (const int64_t column : columns) {
                       const double value = by_column[column];
                       STEPGRAD_CHECK(std::abs(value) <= std::numeric_limits<T>::max(), FileError,
                                      "{}: {} is too large for {}", place(row, column), value,
                                      to_string(dtype));
                       *to++ = static_cast<T>(value);
                     }
                   }
                 });
  });
  return result;
}

std::vector<std::string> Table::text(int64_t column) const {
  check_column(column);
  std::vector<std::string> cells(layout_.row_starts.size());
  parallel_for(
      rows(), std::ssize(layout_.columns) * cost_of_a_cell, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          CellCursor cursor{text_, layout_.separator, &text_[layout_.row_starts[row]]};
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
  lines.reserve(layout_.row_starts.size());
  int64_t line = 1;
  size_t counted = 0;
  for (const size_t start : layout_.row_starts) {
    line += count_of({&text_[counted], start - counted}, '\n');
    lines.push_back(line);
    counted = start;
  }
  return lines;
}

std::string Table::place(int64_t row, int64_t column) const {
  check_column(column);
  const bool named = layout_.has_header && !layout_.columns[column].empty();
  return fmt::format("'{}', line {}, column {}", name_,
                     line_number(text_, layout_.row_starts.at(row)),
                     named ? in_quotes(layout_.columns[column]) : std::to_string(column + 1));
}

void Table::check_column(int64_t column) const {
  STEPGRAD_CHECK(column >= 0 && column < std::ssize(layout_.columns), IndexError,
                 "table: got column {}, expected 0 to {}", column, layout_.columns.size() - 1);
}

Table read_table(const std::string& path, const TableOptions& options) {
  return {path, naming_file(path, [&] { return table_bytes(InputFile(path), options); }), options};
}

}  // namespace stepgrad
