// Times stepgrad on the reference workloads. compare.py sets the results beside its peers'.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>

#include "measure.hpp"
#include "peak.hpp"

namespace {

CLI::App* add_command(CLI::App& app, const char* name, const char* help, bench::Options& options) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("--threads", options.threads)->check(CLI::Range(1, 1024));
  command->add_flag("--json", options.json, "Print one JSON object");
  return command;
}

void add_workload(CLI::App* command, bench::Options& options) {
  command->add_option("workload", options.workload, "spiral, mlp, cnn, resnet8, dscnn or gpt")
      ->required();
  command->add_option("--batch", options.batch, "By default the workload's own, or 1 to infer")
      ->check(CLI::Range(1, 65536))
      ->default_str("");
}

void report_memory(const bench::Options& options) {
  const bench::MemoryUse use = bench::measure_memory(options);
  const nlohmann::json result = {
      {"kept", use.kept}, {"early_peak", use.early_peak}, {"peak", use.peak}};
  fmt::print("{}\n", options.json
                         ? result.dump()
                         : fmt::format("{}: {} kB kept for backward; the process peaks at {} kB",
                                       options.workload, use.kept / 1000, use.peak / 1000));
}

void report_peak(const bench::Options& options) {
  nlohmann::json result = {{"isa", to_string(stepgrad::active_isa())}, {"compiler", __VERSION__}};
  if (const auto peak = bench::measure_peak(options.seconds)) {
    result["float32"] = peak->float32;
    result["int8"] = peak->int8;
  }
  fmt::print("{}\n", result.dump(options.json ? -1 : 2));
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
  CLI::App* infer = add_command(app, "infer", "Time the int8 model, floats to floats", options);
  CLI::App* memory = add_command(app, "memory", "Measure the memory that training takes", options);
  CLI::App* peak = add_command(app, "peak", "Measure the processor's operations a second", options);
  for (CLI::App* command : {train, infer, memory}) add_workload(command, options);
  for (CLI::App* command : {train, memory}) {
    command->add_option("--mode", options.mode)
        ->check(CLI::IsMember({"float", "w8a8", "w4a4-lsq"}));
  }
  for (CLI::App* command : {train, infer, peak}) {
    command->add_option("--seconds", options.seconds, "How long to measure")
        ->check(CLI::Range(0.0, 3600.0));
  }
  memory->add_option("--steps", options.steps)->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  stepgrad::set_num_threads(options.threads);
  if (train->parsed()) {
    report(options, {{"mode", options.mode}}, bench::time_training(options), "ms", 1e3);
  } else if (infer->parsed()) {
    report(options, {{"batch", std::max(options.batch, 1)}}, bench::time_inference(options), "us",
           1e6);
  } else if (memory->parsed()) {
    report_memory(options);
  } else {
    report_peak(options);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "stepgrad-bench: %s\n", error.what());
  return 1;
}
