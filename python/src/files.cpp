// Reading and writing tensors, tables and datasets.
#include <nanobind/stl/map.h>

#include <stepgrad/core/io/idx.hpp>
#include <stepgrad/core/io/npy.hpp>
#include <stepgrad/core/io/safetensors.hpp>
#include <stepgrad/nn/data/dataset.hpp>

#include "bindings.hpp"

namespace stepgrad::python {
namespace {

using Names = std::vector<std::string>;

void bind_tensor_files(nb::module_& module) {
  module
      .def(
          "save_safetensors",
          [](const Path& path, const TensorMap& tensors, const std::optional<Metadata>& metadata) {
            save_safetensors(path, {tensors, metadata.value_or(Metadata())});
          },
          "path"_a, "tensors"_a, "metadata"_a = nb::none(), unlocked,
          "Writes named tensors, atomically.")
      .def(
          "load_safetensors",
          [](const Path& path) {
            TensorFile file = load_safetensors(path);
            return std::pair(std::move(file.tensors), std::move(file.metadata));
          },
          "path"_a, unlocked, "The tensors and the metadata. 16-bit floats become float32.")
      .def(
          "read_idx", [](const Path& path) { return read_idx(path); }, "path"_a, unlocked,
          "Reads the format of MNIST, plain or gzipped.")
      .def(
          "read_npy", [](const Path& path) { return read_npy(path); }, "path"_a, unlocked,
          "Reads an array of numbers that NumPy saved.");
}

void bind_tables(nb::module_& module) {
  nb::class_<Table>(module, "Table", "A CSV or TSV table, as programs and spreadsheets save them.")
      .def("__len__", &Table::rows)
      .def_prop_ro("columns", &Table::columns)
      .def(
          "numbers",
          [](const Table& table, const Names& columns, DType dtype) {
            return table.numbers(table.find(columns), dtype);
          },
          "columns"_a, "dtype"_a = float32, unlocked, "These columns, as [rows, columns].")
      .def(
          "text",
          [](const Table& table, const std::string& column) {
            return table.text(table.find({column})[0]);
          },
          "column"_a, "The cells of one column.");
  module.def(
      "read_table",
      [](const Path& path, std::optional<char> separator, std::optional<char> decimal,
         const std::string& encoding, std::optional<bool> header, int64_t skip_lines) {
        return read_table(path, {.separator = separator,
                                 .decimal = decimal,
                                 .encoding = encoding,
                                 .header = header,
                                 .skip_lines = skip_lines});
      },
      "path"_a, nb::kw_only(), "separator"_a = nb::none(), "decimal"_a = nb::none(),
      "encoding"_a = "UTF-8", "header"_a = nb::none(), "skip_lines"_a = 0, unlocked,
      "What is left out is found from the file. An error names the line and the column.");
}

void bind_datasets(nb::module_& module) {
  using nn::Dataset;
  const auto scaled = [](nn::Batch Dataset::*split) {
    return [split](const Dataset& data) {
      return std::pair(data.schema.scale((data.*split).x), (data.*split).y);
    };
  };
  nb::class_<Dataset>(module, "Splits", "Training and test examples, scaled by the former.")
      .def("train", scaled(&Dataset::train), unlocked, "The inputs and their targets.")
      .def("test", scaled(&Dataset::test), unlocked, "The inputs and their targets.")
      .def(
          "unscale", [](const Dataset& data, const Tensor& y) { return data.schema.unscale(y); },
          "outputs"_a, "A regression model's outputs in the labels' own units.")
      .def_prop_ro(
          "classes", [](const Dataset& data) { return data.schema.classes; },
          "Their names. It is empty for regression.")
      .def_ro("notes", &Dataset::notes, "What looks wrong with the data, but is not an error.");
  module.def(
      "load_dataset",
      [](const Path& path, const Names& label, const Names& ignore, double holdout,
         uint64_t split_seed, bool validation) {
        return nn::load_dataset(path, {.label = label,
                                       .ignore = ignore,
                                       .holdout = holdout,
                                       .split_seed = split_seed,
                                       .validation = validation});
      },
      "path"_a, nb::kw_only(), "label"_a = nb::tuple(), "ignore"_a = nb::tuple(),
      "holdout"_a = nn::DatasetOptions().holdout, "split_seed"_a = 0, "validation"_a = false,
      unlocked,
      "From a table with these label columns, or a folder of tables, npy files or IDX files. With "
      "no test set there, or with `validation`, the share `holdout` takes its place.");
}

}  // namespace

void bind_files(nb::module_ module) {
  bind_tensor_files(module);
  bind_tables(module);
  bind_datasets(module);
}

}  // namespace stepgrad::python
