#include "command/run.hpp"

#include <stepgrad/core/support/check.hpp>

#include "command/config.hpp"
#include "command/folder_lock.hpp"
#include "command/interrupt.hpp"
#include "command/messages.hpp"
#include "command/results.hpp"

namespace command {

using namespace stepgrad;

namespace {

/// Other programs also call their files config.json and model.safetensors.
bool holds_a_run(const RunFolder& folder) try {
  RunOptions options;
  return !read_config(folder.path(config_file), options.flags()).empty();
} catch (const Error&) {
  return false;
}

/// Throws if the folder's run is not this one, and may not be replaced.
bool is_done(const RunFolder& home, const Request& request) {
  const RunControl& control = request.control;
  const RunFolder latest = home.latest();
  if (control.resume && latest.has(config_file)) {
    check_same_options(latest, request.options);
    return home.is_finished();
  }
  STEPGRAD_CHECK(!home.is_used() || holds_a_run(home), FileError,
                 "'{}' has files with the names of a run's, but no run's {}; give another --out",
                 control.out, config_file);
  STEPGRAD_CHECK(control.overwrite || !latest.is_used(), FileError,
                 "'{}' holds a run already; add {}--overwrite, or give another --out", control.out,
                 latest.has(config_file) && !home.is_finished() ? "--resume or " : "");
  return false;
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
  const RunFolder home(control.out);
  std::optional<FolderLock> lock;
  const auto claim = [&] {
    if (!lock) lock.emplace(control.out);
    home.finish_replacement();
  };
  if (is_done(home, request)) return;
  if (home.is_used()) claim();
  if (is_done(home, request)) return;

  // Nothing is written until the data and the options have proved usable.
  RunFolder folder = home.latest();
  Experiment experiment(request.options, control.resume && folder.has(checkpoint_file));
  Trainer trainer(experiment, clock, folder);
  claim();
  if (is_done(home, request)) return;  // Another process may have been here meanwhile.
  folder = control.overwrite && home.latest().is_used() ? home.begin_replacement() : home.latest();
  if (folder.has(checkpoint_file)) trainer.resume();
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
  } catch (const Error&) {
    // With nothing to go on from, it would only stand in the way of the run that it was to replace.
    if (!folder.has(checkpoint_file)) home.discard_replacement();
    throw;
  }
  if (!quiet && trainer.epochs() > 0) fmt::print("\n");
  write_results(experiment, trainer, folder);
  home.finish_replacement();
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
