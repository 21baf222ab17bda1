#pragma once

#include <functional>
#include <stepgrad/core/io/table.hpp>
#include <stepgrad/nn/data/sources.hpp>

namespace stepgrad::nn {

enum class Task { automatic, classification, regression };

/// Inputs and labels as their files hold them.
struct Examples {
  std::string name;  ///< Of the inputs' file.
  Tensor x;          ///< [count, ...]. Floats are float32, and finite.
  // The labels are one or the other, or neither if none were asked for.
  Tensor values;  ///< float64, [count] or [count, ...].
  std::vector<std::string> names;

  std::vector<std::string> columns, label_columns;  ///< Empty for arrays.
  /// Where an example's label is, for a message.
  std::function<std::string(int64_t example)> place;

  int64_t size() const { return x.size(0); }
};

/// Which columns of a table to take, by name or by position from 1.
struct Selection {
  std::vector<std::string> inputs{};  ///< By default, all others that have a name.
  std::vector<std::string> labels{}, ignored{};
  Task task = Task::automatic;
};

Examples read_examples(const Table& table, const Selection& selection);
Examples read_examples(const Source& source, const Selection& selection, TableOptions options);

/// The classes that rows like [0, 1, 0] stand for. Any other labels come back as they are.
Tensor without_one_hot(const Tensor& values);

/// Whether all its elements are whole numbers.
bool is_whole(const Tensor& x);

}  // namespace stepgrad::nn
