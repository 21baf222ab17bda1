#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Finds the table in a text, and how it is written.
namespace stepgrad {

struct TableOptions;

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
