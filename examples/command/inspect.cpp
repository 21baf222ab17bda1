#include <filesystem>

#include "command/results.hpp"
#include "command/verbs.hpp"

namespace command {

using namespace stepgrad;

namespace {

void print_lines(const std::string& text) {
  for (const std::string& line : split_words({text}, '\n')) fmt::print("{}\n", printable(line));
}

void print_columns(const nn::Schema& schema) {
  if (schema.columns.empty() || !schema.mean.defined() ||
      schema.mean.numel() != std::ssize(schema.columns))
    return;
  fmt::print("\n{:>12} {:>12}  column\n", "mean", "deviation");
  const auto mean = schema.mean.to_vector(), deviation = schema.std.to_vector();
  for (size_t i = 0; i < mean.size(); ++i)
    fmt::print("{:12.6g} {:12.6g}  {}\n", mean[i], deviation[i], printable(schema.columns[i]));
}

}  // namespace

void inspect(const Invocation& invocation) {
  std::string run;
  const Flags flags("Options", {run_argument(run)});
  assign(invocation.parse(flags), flags);
  const SavedModel model(run);
  print_fact("model", model.architecture);
  print_fact("task", describe(model.schema));
  print_fact("file",
             fmt::format("{}, {} bytes", model.path, std::filesystem::file_size(model.path)));
  if (const RunFolder folder(run); folder.has(summary_file)) {
    for (const auto& [title, text] : read_results(folder.path(summary_file)))
      print_fact(title, text);
  }
  print_columns(model.schema);
  fmt::print("\n");
  print_lines(model.integer ? to_string(model.integer->program()) : to_string(*model.in_float));
}

}  // namespace command
