// The measurements of docs/toolkit.md.
#include <CLI/CLI.hpp>
#include <stepgrad/core/support/parallel.hpp>

#include "experiments.hpp"

int main(int argc, char** argv) try {
  bench::ToolkitOptions options;
  int threads = 2;
  CLI::App app("Measures packing, fake quantization, AdaRound and equalization.");
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  app.add_option("--threads", threads)->check(CLI::Range(1, 1024));
  CLI::App* speed = app.add_subcommand("speed", "Time jobs on a million values, as JSON");
  speed->add_option("--seconds", options.seconds, "For each job")->check(CLI::Range(0.0, 3600.0));
  CLI::App* adaround = app.add_subcommand("adaround", "Round a trained Fashion-MNIST cnn");
  adaround->add_option("weights", options.weights, "A float state from the demo")->required();
  adaround->add_option("--data", options.data, "The folder with the four IDX files");
  adaround->add_flag("--validation", options.validation,
                     "Score on the last 10,000 training images");
  adaround->add_option("--bits", options.bits, "Of the weights; activations have 8");
  adaround->add_option("--steps", options.steps);
  adaround->add_option("--lr", options.lr);
  adaround->add_option("--penalty", options.penalty);
  CLI::App* equalize = app.add_subcommand("equalize", "Quantize badly scaled channels");
  CLI11_PARSE(app, argc, argv);

  stepgrad::set_num_threads(threads);
  if (speed->parsed()) bench::print_speeds(options);
  if (adaround->parsed()) bench::compare_roundings(options);
  if (equalize->parsed()) bench::compare_equalization();
} catch (const std::exception& error) {
  std::fprintf(stderr, "stepgrad-toolkit: %s\n", error.what());
  return 1;
}
