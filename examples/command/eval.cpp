#include <filesystem>
#include <stepgrad/core/support/check.hpp>

#include "command/config.hpp"
#include "command/json_file.hpp"
#include "command/messages.hpp"
#include "command/results.hpp"
#include "command/verbs.hpp"

namespace command {

using namespace stepgrad;
namespace fs = std::filesystem;

void eval(const Invocation& invocation) {
  std::string run;
  bool as_json = false;
  RunOptions options;
  DataFlags& data = options.data;
  const Flags flags =
      Flags("Options",
            {run_argument(run),
             {.name = "data",
              .value = &data.path,
              .help = "A table, or a folder's test set. By default, what the run was scored on",
              .positional = true,
              .is_path = true},
             {"label", &data.labels,
              "If the column has another name; for an array, the labels' file"},
             {"json", &as_json, "Print one JSON object"}}) +
      data.table.flags();
  const Given given = invocation.parse(flags);
  assign(given, flags);
  const SavedModel model(run);

  // The run's own data includes what it was trained on, so that is split again.
  RunOptions earlier;
  const std::string home = fs::absolute(model.path).parent_path();
  if (const RunFolder folder(home); folder.has(config_file))
    assign(read_config(folder.path(config_file), earlier.flags()), earlier.flags());
  STEPGRAD_CHECK(!data.path.empty() || !earlier.data.path.empty(), ValueError,
                 "--data is missing, and '{}' has no {} beside it", model.path, config_file);
  nn::Batch examples;
  const char* kind = "";
  if (data.path.empty() || fs::weakly_canonical(fs::absolute(data.path)) == earlier.data.path) {
    data = earlier.data;
    assign(given, flags);
    nn::DatasetOptions wanted = data.options();
    wanted.schema = model.schema;
    nn::Dataset dataset = nn::load_dataset(data.path, wanted);
    dataset.notes.clear();  // Training showed those.
    note_other_split(dataset, earlier.data.path, home);
    for (const std::string& note : dataset.notes) print_note(note);
    examples = dataset.test;
    kind = dataset.held_out ? "held-out " : "test ";
  } else {
    examples = nn::load_labelled(data.path, model.schema, data.options());
  }

  const Figures figures = evaluate(model.schema, examples, model);
  if (!as_json)
    return fmt::print("{}  on {} {}examples\n", to_text(figures), examples.x.size(0), kind);
  Json json = versioned_json();
  for (const auto& [name, value] : figures) json[name] = value;
  json["examples"] = examples.x.size(0);
  fmt::print("{}\n", dump_json(json));
}

}  // namespace command
