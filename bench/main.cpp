// Times stepgrad on the reference workloads. compare.py sets the results beside its peers'.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>
#include <stepgrad/core/support/parallel.hpp>

#include "measure.hpp"

namespace {

CLI::App* add_command(CLI::App& app, const char* name, const char* help, bench::Options& options) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("workload", options.workload, "spiral, mlp, cnn, resnet8, dscnn or gpt")
      ->required();
  command->add_option("--threads", options.threads)->check(CLI::Range(1, 1024));
  command->add_option("--seconds", options.seconds, "How long to measure")
      ->check(CLI::Range(0.0, 3600.0));
  command->add_flag("--json", options.json, "Print one JSON object");
  return command;
}

/// `result` holds what sets this run apart from others of the same workload.
void report(const bench::Options& options, nlohmann::json result, const bench::Timing& timing,
            const char* unit, double units_per_second) {
  const double median = timing.median_seconds * units_per_second;
  result["workload"] = options.workload;
  result["threads"] = options.threads;
  result["runs"] = timing.runs;
  result[unit] = median;
  if (options.json) {
    fmt::print("{}\n", result.dump());
  } else {
    fmt::print("{}: {:.4g} {}, the median of {} runs\n", options.workload, median, unit,
               timing.runs);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  bench::Options options;
  CLI::App app("Times stepgrad on the reference workloads.");
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  CLI::App* train = add_command(app, "train", "Time one training step", options);
  train->add_option("--mode", options.mode)->check(CLI::IsMember({"float", "w8a8", "w4a4-lsq"}));
  CLI::App* infer =
      add_command(app, "infer", "Time the int8 model, from floats to floats", options);
  infer->add_option("--batch", options.batch)->check(CLI::Range(1, 65536));
  CLI11_PARSE(app, argc, argv);

  stepgrad::set_num_threads(options.threads);
  if (train->parsed()) {
    report(options, {{"mode", options.mode}}, bench::time_training(options), "ms", 1e3);
  } else {
    report(options, {{"batch", options.batch}}, bench::time_inference(options), "us", 1e6);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "stepgrad-bench: %s\n", error.what());
  return 1;
}
