#pragma once

#include <stepgrad/nn/data/fit_schema.hpp>
#include <stepgrad/nn/data/loader.hpp>

namespace stepgrad::nn {

struct DatasetOptions {
  /// A table's label columns, by name or by position from 1. For one array, the file of its labels.
  std::vector<std::string> label{};
  std::vector<std::string> ignore{};  ///< Columns that are not inputs.
  std::string test{};                 ///< A table or folder, in place of the data's own test set.
  /// Where there is no test set, this share of the examples is held out, from each class alike.
  double holdout = 0.2;
  uint64_t split_seed = 0;
  bool validation = false;  ///< Holds examples out anyway, and leaves the test set unread.
  TableOptions table{};
  SchemaOptions fit{};
  std::optional<Schema> schema{};  ///< That of an earlier model, in place of fitting one.
};

/// `x` is arranged but not scaled: pass each batch of it through `schema.scale`.
struct Dataset {
  Schema schema;
  Batch train, test;
  bool held_out = false;           ///< Whether `test` was taken from the training files.
  std::vector<std::string> notes;  ///< What looks wrong with the data, but is not an error.
};

/// From a table, an array, or a folder of tables, npy files or IDX files. The scaling is measured
/// on the training examples alone.
Dataset load_dataset(const std::string& path, const DatasetOptions& options = {});

/// All the examples of a file, or a folder's test set, for a model that has been trained.
Batch load_labelled(const std::string& path, const Schema& schema,
                    const DatasetOptions& options = {});
/// The same without labels. A table's columns are found by name, and others are passed over.
Tensor load_inputs(const std::string& path, const Schema& schema, const TableOptions& options = {});
Tensor load_inputs(const Table& table, const Schema& schema);

}  // namespace stepgrad::nn
