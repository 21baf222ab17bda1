#include <map>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/data/notes.hpp>

namespace stepgrad::nn {

constexpr size_t most_notes = 3;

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
  if (width < 2 || rows < least_rows) return {};
  std::vector<std::string> notes;
  const auto* x = examples.x.data<float>();
  for (int64_t column = 0; column < width && notes.size() < most_notes; ++column) {
    int64_t row = 1;
    while (row < rows && x[row * width + column] == x[(row - 1) * width + column] + 1) ++row;
    if (row < rows) continue;
    notes.push_back(fmt::format(
        "'{}': the column {} counts the rows, which may give the labels away; the option ignore "
        "leaves it out",
        examples.name, in_quotes(examples.columns[column])));
  }
  return notes;
}

}  // namespace stepgrad::nn
