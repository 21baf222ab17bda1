#include "command/run.hpp"

#include <stepgrad/core/support/check.hpp>

#include "command/config.hpp"
#include "command/interrupt.hpp"
#include "command/messages.hpp"
#include "command/results.hpp"

namespace command {

using namespace stepgrad;

namespace {

void check_folder(const RunFolder& folder, const Request& request) {
  const RunControl& control = request.control;
  if (control.resume && folder.has(config_file)) return check_same_options(folder, request.options);
  STEPGRAD_CHECK(control.overwrite || !folder.is_used(), FileError,
                 "'{}' holds a run already; add {}--overwrite, or give another --out", control.out,
                 folder.has(config_file) && !folder.has(summary_file) ? "--resume or " : "");
}

void introduce(const Experiment& experiment, const Trainer& trainer) {
  const nn::Dataset& data = experiment.data;
  print_fact("data", fmt::format("{} training and {} {} examples", data.train.x.size(0),
                                 data.test.x.size(0), data.held_out ? "held-out" : "test"));
  print_fact("task", describe(data.schema));
  if (!data.schema.columns.empty()) print_fact("columns", in_quotes(data.schema.columns));
  print_fact("model", fmt::format("{}, {} parameters, {}", experiment.architecture,
                                  experiment.parameters, to_text(experiment.options.quantization)));
  if (trainer.steps() > 0) print_fact("resumed", fmt::format("at step {}", trainer.steps()));
  fmt::print("\n");
}

}  // namespace

void carry_out(Request request, bool quiet) {
  const Stopwatch clock;
  const RunControl& control = request.control;
  if (control.threads) set_num_threads(static_cast<int>(*control.threads));
  RunFolder folder(control.out);
  check_folder(folder, request);
  if (control.resume && folder.has(summary_file)) return;
  if (folder.is_used()) folder.claim();

  // Nothing is written or removed until the data and the options have proved usable.
  const bool resuming = control.resume && folder.has(checkpoint_file);
  Experiment experiment(request.options, resuming);
  Trainer trainer(experiment, clock, folder);
  folder.claim();
  check_folder(folder, request);  // Another process may have been here meanwhile.
  if (control.resume && folder.has(summary_file)) return;
  if (control.resume && folder.has(checkpoint_file)) trainer.resume();
  if (control.overwrite) folder.clear();
  try {
    const InterruptScope interrupts;
    write_config(folder.path(config_file), request.options.flags());
    if (!quiet) introduce(experiment, trainer);
    for (const std::string& note : experiment.data.notes) print_note(note);
    trainer.train(control.checkpoint_seconds, quiet);
  } catch (const Interrupted& stop) {
    if (quiet) throw;
    throw Interrupted(fmt::format("{}; go on with: stepgrad train --resume --out {}", stop.what(),
                                  shell_word(control.out)),
                      stop.signal);
  }
  if (!quiet && trainer.epochs() > 0) fmt::print("\n");
  write_results(experiment, trainer, folder);
}

std::string shell_word(const std::string& text) {
  const bool plain = std::all_of(text.begin(), text.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("+,-./:=_").find(static_cast<char>(c)) != std::string_view::npos;
  });
  if (plain && !text.empty()) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

}  // namespace command
