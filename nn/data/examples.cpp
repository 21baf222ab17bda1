#include <algorithm>
#include <cmath>
#include <stepgrad/core/io/cell_numbers.hpp>
#include <stepgrad/core/io/idx.hpp>
#include <stepgrad/core/io/npy.hpp>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/data/examples.hpp>

namespace stepgrad::nn {
namespace {

/// Floats become `float_dtype`.
Tensor read_array(const std::string& path, DType float_dtype) {
  Tensor array = data_format(path) == DataFormat::idx ? read_idx(path) : read_npy(path);
  STEPGRAD_CHECK(array.dim() > 0 && array.numel() > 0, FileError,
                 "'{}' has the shape {}, expected examples along its first axis", path,
                 to_string(array.shape()));
  if (!is_floating_point(array.dtype())) return array;
  array = array.to(float_dtype);
  const Tensor finite = isfinite(array);
  STEPGRAD_CHECK(
      all(finite).item<bool>(), FileError,
      "'{}', index {}: got NaN, infinity or a value beyond {}; correct that example", path,
      (finite == false).to(uint8).argmax().item<int64_t>() / (array.numel() / array.size(0)),
      to_string(float_dtype));
  return array;
}

Examples read_arrays(const Source& source) {
  Examples examples{.name = source.inputs, .x = read_array(source.inputs, float32)};
  if (examples.x.dim() == 1) examples.x = examples.x.unsqueeze(1);
  if (source.labels.empty()) return examples;
  if (data_format(source.labels) != DataFormat::idx && npy_holds_text(source.labels)) {
    examples.names = read_npy_text(source.labels);
  } else {
    examples.values = read_array(source.labels, float64).to(float64).contiguous();
  }
  const int64_t labels =
      examples.values.defined() ? examples.values.size(0) : std::ssize(examples.names);
  STEPGRAD_CHECK(labels == examples.size(), FileError,
                 "'{}' has {} examples, but '{}' has {} labels", source.inputs, examples.size(),
                 source.labels, labels);
  examples.place = [path = source.labels](int64_t example) {
    return fmt::format("'{}', index {}", path, example);
  };
  return examples;
}

std::vector<int64_t> input_columns(const Table& table, const Selection& selection) {
  const int64_t width = std::ssize(table.columns());
  const bool bare_rows = !table.has_header() && width == std::ssize(selection.inputs);
  if (!selection.inputs.empty() && !bare_rows) {
    try {
      return table.find(selection.inputs);
    } catch (const FileError&) {
      if (table.has_header()) throw;
      throw FileError(fmt::format(
          "'{}' has no column names and rows of {} cells, expected a header or the {} inputs {}",
          table.name(), width, selection.inputs.size(), in_quotes(selection.inputs)));
    }
  }
  std::vector<bool> left_out(width);
  for (const int64_t column : table.find(selection.labels)) left_out[column] = true;
  for (const int64_t column : table.find(selection.ignored)) left_out[column] = true;
  std::vector<int64_t> columns;
  for (int64_t column = 0; column < width; ++column) {
    if (!left_out[column] && !table.columns()[column].empty()) columns.push_back(column);
  }
  STEPGRAD_CHECK(!columns.empty(), FileError, "'{}' has no columns left for inputs; it has {}",
                 table.name(), in_quotes(table.columns()));
  return columns;
}

void read_labels(const Table& table, const std::vector<int64_t>& columns, Task task,
                 Examples& examples) {
  if (columns.size() == 1 && task != Task::regression) {
    std::vector<std::string> cells = table.text(columns[0]);
    const auto is_code = [](const std::string& cell) {  // Such as "007".
      return cell.size() > 1 && cell[0] == '0' && cell[1] >= '0' && cell[1] <= '9';
    };
    const auto first_word = std::find_if_not(cells.begin(), cells.end(), is_number);
    if (first_word != cells.end() || std::any_of(cells.begin(), cells.end(), is_code)) {
      STEPGRAD_CHECK(first_word == cells.end() || task == Task::classification ||
                         2 * std::count_if(cells.begin(), cells.end(), is_number) <= table.rows(),
                     FileError,
                     "{}: got {}, but most labels are numbers; correct it, or set the option task "
                     "to classification",
                     table.place(first_word - cells.begin(), columns[0]), in_quotes(*first_word));
      examples.names = std::move(cells);
      return;
    }
  }
  examples.values = table.numbers(columns, float64);
}

}  // namespace

Examples read_examples(const Table& table, const Selection& selection) {
  const std::vector<int64_t> labels = table.find(selection.labels);
  const std::vector<int64_t> inputs = input_columns(table, selection);
  Examples examples{.name = table.name()};
  try {
    examples.x = table.numbers(inputs);
  } catch (const FileError& error) {
    if (!selection.inputs.empty() || labels.empty()) throw;  // A model needs these very columns.
    throw FileError(fmt::format("{}; the option ignore leaves a column out", error.what()));
  }
  for (const int64_t column : inputs) examples.columns.push_back(table.columns()[column]);
  for (const int64_t column : labels) examples.label_columns.push_back(table.columns()[column]);
  table.find(examples.columns);  // Throws if these names could not find the columns again.
  if (labels.empty()) return examples;
  read_labels(table, labels, selection.task, examples);
  examples.place = [name = table.name(), lines = table.lines(),
                    column = in_quotes(examples.label_columns[0])](int64_t row) {
    return fmt::format("'{}', line {}, column {}", name, lines[row], column);
  };
  return examples;
}

Examples read_examples(const Source& source, const Selection& selection, TableOptions options) {
  if (data_format(source.inputs) != DataFormat::table) return read_arrays(source);
  options.known_columns = selection.inputs;
  for (const std::string& label : selection.labels) {
    if (!is_number(label)) options.known_columns.push_back(label);
  }
  const Table table = read_table(source.inputs, options);
  // A wrong guess would lose an example, or train on the column names.
  STEPGRAD_CHECK(
      table.has_header() || options.header || !selection.inputs.empty() || selection.labels.empty(),
      FileError,
      "'{}', line {}: got numbers, expected column names; set the option no-header if "
      "this is data, or the option header if these are the names",
      table.name(), table.lines()[0]);
  return read_examples(table, selection);
}

Tensor without_one_hot(const Tensor& values) {
  const bool one_hot = values.dim() == 2 && values.size(1) > 1 &&
                       all(logical_or(values == 0, values == 1)).item<bool>() &&
                       all(sum(values, 1) == 1).item<bool>();
  return one_hot ? values.argmax(1).to(float64) : values;
}

bool is_whole(const Tensor& x) { return !is_floating_point(x.dtype()) || equal(x, round(x)); }

}  // namespace stepgrad::nn
