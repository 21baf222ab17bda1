#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Splits delimited text, as RFC 4180 describes it. Every line of the text ends in '\n'.
namespace stepgrad {

inline constexpr int64_t max_table_columns = 1 << 18;

struct Cell {
  std::string_view raw;  ///< Without the quotes or spaces around it.
  bool quoted = false;   ///< If so, quotes within it are doubled.

  std::string text() const;
};

/// Walks along the cells of one record.
struct CellCursor {
  std::string_view text;
  char separator;
  const char* at;                 ///< The start of the next cell.
  const char* problem = nullptr;  ///< Why the last cell was malformed, if it was.

  /// Moves past the cell, and past the separator or line end after it.
  Cell next();
  /// Moves past cells that are known to be there, and to be followed by another.
  void skip(int64_t cells);
};

/// How often `letter` comes in `text`.
int64_t count_of(std::string_view text, char letter);
/// Counted from 1.
inline int64_t line_number(std::string_view text, size_t offset) {
  return count_of(text.substr(0, offset), '\n') + 1;
}

/// A line, or several if a quoted cell holds line ends.
struct Record {
  std::vector<Cell> cells;
  size_t start = 0, end = 0;      ///< Offsets in the text. The next record starts at `end`.
  const char* problem = nullptr;  ///< Why it is malformed, if it is.

  /// Reads the record at `offset` into this one, whose memory it reuses. It throws only if the
  /// record has more than `max_table_columns` cells.
  void read(std::string_view text, size_t offset, char separator);
  /// The cells that are not empty.
  int64_t filled() const;
};

}  // namespace stepgrad
