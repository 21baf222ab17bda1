#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Finds the table in a text, and how it is written.
namespace stepgrad {

/// What is left out is found from the file.
struct TableOptions {
  std::optional<char> separator{};
  std::optional<char> decimal{};   ///< '.' or ','.
  std::string encoding = "UTF-8";  ///< A byte-order mark overrules it.
  /// Whether the table starts with column names. By default it does, unless they would be mostly
  /// numbers and lack one of `known_columns`.
  std::optional<bool> header{};
  std::vector<std::string> known_columns{};
  int64_t skip_lines = 0;  ///< For a title that is as wide as the table.
  int64_t max_bytes = int64_t{1} << 32;
};

struct TableLayout {
  char separator = ',';
  std::optional<char> decimal;  ///< None if no cell shows which it is.
  bool has_header = true;
  std::vector<std::string> columns;
  /// Each row has a cell for every column, so a tensor of them is in proportion to the text.
  std::vector<size_t> row_starts;
};

/// Every line of `text` ends in '\n'.
TableLayout find_table_layout(std::string_view text, const TableOptions& options);

}  // namespace stepgrad
