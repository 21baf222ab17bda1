#pragma once

#include <stepgrad/core/io/table_layout.hpp>
#include <stepgrad/core/tensor/tensor.hpp>
#include <string>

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

/// A CSV or TSV table, as programs and spreadsheets save them. It passes over titles and blank
/// rows. Each error names the file and the line.
class Table {
 public:
  /// `name` stands for the file in errors.
  Table(std::string name, std::string bytes, const TableOptions& options = {});

  const std::string& name() const { return name_; }
  int64_t rows() const { return static_cast<int64_t>(layout_.row_starts.size()); }
  bool has_header() const { return layout_.has_header; }
  /// Without a header they are "column 1", "column 2" and so on. Otherwise some may be empty.
  const std::vector<std::string>& columns() const { return layout_.columns; }
  /// Finds columns by name, in any letter case and spacing, or else by a position counted from 1.
  std::vector<int64_t> find(const std::vector<std::string>& names) const;

  /// [rows, columns], as float32 or float64. Each cell must hold a finite number.
  Tensor numbers(const std::vector<int64_t>& columns, DType dtype = float32) const;
  /// No cell may be empty.
  std::vector<std::string> text(int64_t column) const;

  /// The line that each row starts on, counted from 1.
  std::vector<int64_t> lines() const;
  /// "'iris.csv', line 7, column 'width'", to start a message.
  std::string place(int64_t row, int64_t column) const;

 private:
  double number(std::string_view cell, int64_t row, int64_t column) const;
  void read_numbers(int64_t row, const std::vector<int64_t>& columns, double* by_column) const;
  void check_column(int64_t column) const;

  std::string name_, text_;
  TableLayout layout_;
};

Table read_table(const std::string& path, const TableOptions& options = {});

}  // namespace stepgrad
