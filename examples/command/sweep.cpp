#include <filesystem>
#include <set>
#include <stepgrad/core/support/check.hpp>

#include "command/folder_lock.hpp"
#include "command/interrupt.hpp"
#include "command/messages.hpp"
#include "command/results.hpp"
#include "command/run.hpp"
#include "command/sweep_results.hpp"
#include "command/verbs.hpp"

namespace command {

using namespace stepgrad;
namespace fs = std::filesystem;

namespace {

struct SweepFlags {
  Words bits{"32", "8", "4", "2"}, methods, seeds;
  bool print_commands = false;

  Flags flags() {
    return {
        "Sweep",
        {{"bits", &bits, "Widths: 4 is for weights and activations, w4a8 names them, 32 is float"},
         {"methods", &methods, "By default, that of --method"},
         {"seeds", &seeds, "By default, that of --seed"},
         {"print-commands", &print_commands,
          "Print a command for each unfinished run, and run none"}}};
  }
};

/// The widths and the method of a run, or nothing if the method is not for those widths.
std::optional<QuantizationFlags> combine(QuantizationFlags flags, const std::string& bits,
                                         const std::string& method) {
  const Widths widths = parse_widths("bits", bits);
  flags.weight_bits = widths.weights.value_or(flags.weight_bits);
  flags.activation_bits = widths.activations.value_or(flags.activation_bits);
  assign({{"method", {method}}}, flags.flags());
  if (method == uniform_method) flags.activation_bits = quant::unquantized;
  if (flags.is_float()) flags.method = QuantizationFlags().method;
  if (flags.method == uniform_method) return flags;
  try {
    quant::options_for_method(flags.method, static_cast<int>(flags.weight_bits),
                              static_cast<int>(flags.activation_bits));
  } catch (const ValueError& error) {
    print_note(fmt::format("left out {}: {}", to_text(flags), error.what()));
    return {};
  }
  return flags;
}

/// Each run has every option spelled out, so that one from an earlier sweep with others is noticed.
std::vector<Request> plan(Given given, SweepFlags sweep) {
  given.erase("resume");
  Request base = make_request(given);
  const RunOptions& common = base.options;
  if (sweep.methods.empty()) sweep.methods = {common.quantization.method};
  if (sweep.seeds.empty()) sweep.seeds = {std::to_string(common.seed)};
  if (!given.contains("bits") &&
      (given.contains("weight-bits") || given.contains("activation-bits")))
    sweep.bits = {fmt::format("w{}", common.quantization.weight_bits)};

  std::vector<Request> runs;
  std::set<std::string> names;
  for (const std::string& bits : split_words(sweep.bits)) {
    for (const std::string& method : split_words(sweep.methods)) {
      const auto flags = combine(common.quantization, bits, method);
      for (const std::string& seed : flags ? split_words(sweep.seeds) : Words()) {
        Request run = base;
        run.options.quantization = *flags;
        assign({{"seed", {seed}}}, run.options.flags());
        const std::string name = fmt::format(
            "{}-seed{}",
            flags->is_float()
                ? "float"
                : fmt::format("w{}a{}-{}", flags->weight_bits, flags->activation_bits, method),
            run.options.seed);
        run.control.out = fs::path(base.control.out) / name;
        run.control.resume = !run.control.overwrite;
        if (names.insert(name).second) runs.push_back(run);
      }
    }
  }
  STEPGRAD_CHECK(!runs.empty(), ValueError, "none of the methods is for these widths");
  return runs;
}

/// With only the options that are not at their defaults.
std::string command_for(Request run, const std::string& program) {
  Request defaults;
  run.control.config.clear();
  run.control.out = fs::absolute(run.control.out);
  const Flags flags = run.options.flags() + run.control.flags();
  const Flags usual = defaults.options.flags() + defaults.control.flags();
  const bool by_path = program.find('/') != std::string::npos;
  std::string line = shell_word(by_path ? fs::absolute(program).string() : program) + " train";
  for (size_t i = 0; i < flags.size(); ++i) {
    if (words_of(flags[i]) == words_of(usual[i])) continue;
    const bool is_switch = std::holds_alternative<bool*>(flags[i].value);
    for (const std::string& word : words_of(flags[i]))
      line += " --" + flags[i].name + (is_switch ? "" : "=" + shell_word(word));
  }
  return line;
}

bool is_finished(const Request& run) {
  return run.control.resume && RunFolder(run.control.out).is_finished();
}

/// Returns whether the run is now finished. One that diverges does not stop the others.
bool attempt(const Request& run, const std::string& title, Words& failures) {
  const bool earlier = is_finished(run);
  try {
    carry_out(run, true);
  } catch (const Interrupted& stop) {
    throw Interrupted(fmt::format("{}; run the same command to {}", stop.what(),
                                  run.control.overwrite ? "start again" : "go on"),
                      stop.signal);
  } catch (const FolderInUse&) {
    fmt::print("{}  running elsewhere\n", title);
    return false;
  } catch (const Error& error) {
    // What keeps a run from starting lies in the data or the options, which the others share.
    if (!RunFolder(run.control.out).has(metrics_file)) throw;
    fmt::print("{}  failed\n", title);
    failures.push_back(fmt::format("{}: {}", run.control.out, error.what()));
    return false;
  }
  const auto results = read_results(file_of(run.control.out, summary_file));
  fmt::print("{}  {} {}{}\n", title, results[0].first, results[0].second,
             earlier ? " (finished earlier)" : "");
  return true;
}

}  // namespace

void sweep(const Invocation& invocation) {
  SweepFlags own;
  Request defaults;
  const Flags flags = own.flags() + defaults.control.flags() + defaults.options.flags();
  const Given given = with_config_file(invocation.parse(flags), flags);
  assign(given, flags);
  const std::vector<Request> runs = plan(given, own);
  size_t longest = 0;
  for (const Request& run : runs) {
    const RunFolder folder = RunFolder(run.control.out).latest();
    if (run.control.resume && folder.has(config_file)) check_same_options(folder, run.options);
    longest = std::max(longest, fs::path(run.control.out).filename().string().size());
  }

  Words finished, failures;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Request& run = runs[i];
    if (own.print_commands) {
      if (!is_finished(run)) fmt::print("{}\n", command_for(run, invocation.program));
      continue;
    }
    const std::string total = std::to_string(runs.size());
    const std::string title = fmt::format("{:>{}}/{}  {:<{}}", i + 1, total.size(), total,
                                          fs::path(run.control.out).filename().string(), longest);
    if (attempt(run, title, failures)) finished.push_back(run.control.out);
  }
  if (!finished.empty()) {
    fmt::print("\n");
    summarize_sweep(defaults.control.out, finished);
  }
  STEPGRAD_CHECK(failures.empty(), Error, "{} of {} runs failed; the first was {}", failures.size(),
                 runs.size(), failures[0]);
}

}  // namespace command
