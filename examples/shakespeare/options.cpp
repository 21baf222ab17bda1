#include "shakespeare/options.hpp"

#include <CLI/CLI.hpp>

namespace shakespeare {

Options parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Trains a character-level GPT in float and at 4 bits, and compares the two.");
  app.add_option("--data", options.data, "A text file; its last tenth is held out")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--out", options.out, "A new folder for the packed model and its report")
      ->check(CLI::NonexistentPath);
  app.option_defaults()->always_capture_default();
  app.add_option("--steps", options.steps, "For each of the two models, which share the first half")
      ->check(CLI::Range(1, 100'000'000));
  app.add_option("--weight-bits", options.weight_bits, "Of every matrix and embedding")
      ->check(CLI::Range(2, 8));
  app.add_option("--activation-bits", options.activation_bits, "Of every Linear layer's input")
      ->check(CLI::Range(2, 8));
  app.add_option("--sample-length", options.sample_length, "Characters to print")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--seed", options.seed, "Of the weights, the batches and the sample");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return options;
}

}  // namespace shakespeare
