#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <stepgrad/core/support/check.hpp>

#include "command/options.hpp"
#include "command/saved_model.hpp"
#include "command/score.hpp"
#include "command/verbs.hpp"

namespace command {

using namespace stepgrad;

namespace {

Table read_standard_input(const nn::Schema& schema, TableOptions options) {
  STEPGRAD_CHECK(isatty(STDIN_FILENO) == 0, ValueError,
                 "give a file to predict from, or pipe rows in; see --help");
  std::string bytes, piece(1 << 16, '\0');
  while (std::feof(stdin) == 0 && std::ssize(bytes) <= options.max_bytes) {
    bytes.append(piece, 0, std::fread(piece.data(), 1, piece.size(), stdin));
    STEPGRAD_CHECK(std::ferror(stdin) == 0, FileError, "cannot read standard input");
  }
  options.known_columns = schema.columns;
  return {"standard input", std::move(bytes), options};
}

std::string csv_header(const nn::Schema& schema, bool probabilities) {
  Words names = schema.label_columns;
  const int64_t count = schema.label_per_token   ? schema.shape.numel()
                        : schema.is_regression() ? schema.outputs()
                                                 : 1;
  if (std::ssize(names) != count) {
    names.assign(count, "label");
    for (int64_t i = 0; count > 1 && i < count; ++i) names[i] += fmt::format(" {}", i + 1);
  }
  if (!schema.is_regression() && !schema.label_per_token) names.emplace_back("confidence");
  for (size_t i = 0; probabilities && i < schema.classes.size(); ++i)
    names.push_back("p(" + schema.classes[i] + ")");
  for (std::string& name : names) name = csv_cell(name);
  return fmt::format("{}\n", fmt::join(names, ","));
}

/// `classes` are already cells.
std::string csv_rows(const nn::Schema& schema, const Words& classes, const Tensor& outputs,
                     bool probabilities) {
  const int64_t rows = outputs.size(0), width = outputs.size(1);
  const Tensor numbers = schema.is_regression() ? schema.unscale(outputs) : softmax(outputs, -1);
  const std::vector<double> values = numbers.to_vector<double>();
  const std::vector<int64_t> best = outputs.argmax(-1).to_vector<int64_t>();
  std::string text;
  const auto to = std::back_inserter(text);
  for (int64_t row = 0; row < rows; ++row) {
    const double* first = &values[row * width];
    if (schema.is_regression()) {
      fmt::format_to(to, "{:.9g}", fmt::join(first, first + width, ","));
    } else if (schema.label_per_token) {
      fmt::format_to(to, "{}", fmt::join(&best[row * width], &best[row * width] + width, ","));
    } else {
      fmt::format_to(to, "{},{:.4f}", classes[best[row]], first[best[row]]);
      if (probabilities) fmt::format_to(to, ",{:.6g}", fmt::join(first, first + width, ","));
    }
    text += '\n';
  }
  return text;
}

}  // namespace

void predict(const Invocation& invocation) {
  std::string run, data, out;
  bool probabilities = false;
  TableFlags table;
  const Flags flags =
      Flags("Options",
            {run_argument(run),
             {.name = "data",
              .value = &data,
              .help = "A table, an array, or a folder's test set. By default, standard input",
              .positional = true,
              .is_path = true},
             {.name = "out",
              .value = &out,
              .help = "A CSV file, in place of standard output",
              .is_path = true},
             {"probabilities", &probabilities, "Add a column for each class"}}) +
      table.flags();
  assign(invocation.parse(flags), flags);
  const SavedModel model(run);
  const nn::Schema& schema = model.schema;
  STEPGRAD_CHECK(!probabilities || (!schema.is_regression() && !schema.label_per_token), ValueError,
                 "--probabilities needs a model with one class for each example");
  std::error_code missing;
  const bool piped = data.empty() || data == "-";
  for (const std::string& source : {piped ? "/dev/stdin" : data, model.path}) {
    STEPGRAD_CHECK(!std::filesystem::equivalent(out, source, missing), ValueError,
                   "--out is the input file or the model; give another");
  }
  const Tensor x = piped ? nn::load_inputs(read_standard_input(schema, table.options()), schema)
                         : nn::load_inputs(data, schema, table.options());

  Words classes = schema.classes;
  const bool on_terminal = out.empty() && isatty(STDOUT_FILENO) != 0;
  for (std::string& name : classes) name = csv_cell(on_terminal ? printable(name) : name);
  std::optional<AtomicFile> file;
  if (!out.empty()) file.emplace(out);
  const auto write = [&](const std::string& text) {
    file ? file->write(text) : fmt::print("{}", text);
  };
  const std::string header = csv_header(schema, probabilities);
  write(on_terminal ? printable(header.substr(0, header.size() - 1)) + "\n" : header);
  for (const nn::Batch& batch : in_batches({x, {}}))
    write(csv_rows(schema, classes, model(batch.x), probabilities));
  if (file) file->commit();
}

}  // namespace command
