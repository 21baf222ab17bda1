#include <algorithm>
#include <cmath>
#include <map>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/data/notes.hpp>

namespace stepgrad::nn {
namespace {

constexpr size_t most_notes = 3;

bool counts_rows(const Tensor& table, int64_t column) {
  const int64_t rows = table.size(0), width = table.size(1);
  const float* x = table.data<float>() + column;
  int64_t row = 1;
  while (row < rows && x[row * width] == x[(row - 1) * width] + 1) ++row;
  return row == rows;
}

/// In half of the columns or more. One that is all zeros, or has a single other value, shows
/// nothing.
bool ends_in_totals(const Tensor& table) {
  const int64_t width = table.size(1);
  const auto* x = table.data<float>();
  std::vector<double> sums(width);
  std::vector<float> largest(width);
  for (int64_t row = 1; row < table.size(0); ++row, x += width) {
    for (int64_t column = 0; column < width; ++column) {
      sums[column] += x[column];
      largest[column] = std::max(largest[column], std::abs(x[column]));
    }
  }
  int64_t totals = 0;
  for (int64_t column = 0; column < width; ++column) {
    const double last = x[column];
    if (std::abs(last) > largest[column] && std::abs(last - sums[column]) <= 1e-3 * std::abs(last))
      ++totals;
  }
  return 2 * totals >= width;
}

}  // namespace

std::vector<std::string> notes_on_labels(const Examples& examples, const Tensor& classes,
                                         const Schema& schema) {
  const auto* label = classes.data<int64_t>();
  std::vector<int64_t> counts(schema.classes.size());
  for (int64_t i = 0; i < examples.size(); ++i) ++counts[label[i]];
  std::vector<std::string> notes;
  for (int64_t i = 0; i < examples.size() && notes.size() < most_notes; ++i) {
    if (counts[label[i]] > 1) continue;
    notes.push_back(fmt::format("{}: no other example has the label {}", examples.place(i),
                                in_quotes(schema.classes[label[i]])));
  }
  std::map<std::string, std::string> by_letters;
  for (const std::string& name : schema.classes) {
    const auto [other, fresh] = by_letters.emplace(caseless_key(name), name);
    if (fresh || name.size() == 1 || notes.size() == most_notes) continue;
    notes.push_back(fmt::format("'{}': the labels {} and {} count as two classes", examples.name,
                                in_quotes(other->second), in_quotes(name)));
  }
  return notes;
}

std::vector<std::string> notes_on_inputs(const Examples& examples) {
  constexpr int64_t least_rows = 10;
  const int64_t width = std::ssize(examples.columns), rows = examples.size();
  if (width == 0 || rows < least_rows) return {};
  std::vector<std::string> notes;
  if (ends_in_totals(examples.x)) {
    notes.push_back(fmt::format(
        "'{}': the last row holds the sums of the others, and counts as an example; remove it",
        examples.name));
  }
  for (int64_t column = 0; width > 1 && column < width && notes.size() < most_notes; ++column) {
    if (!counts_rows(examples.x, column)) continue;
    notes.push_back(fmt::format(
        "'{}': the column {} counts the rows, which may give the labels away; the option ignore "
        "leaves it out",
        examples.name, in_quotes(examples.columns[column])));
  }
  return notes;
}

}  // namespace stepgrad::nn
