#include "spoken_digits/options.hpp"

#include <CLI/CLI.hpp>

namespace spoken_digits {

Options parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Trains a recognizer of spoken digits at W4A8, and exports it as C.");
  app.add_option("--data", options.data, "The folder of files named DIGIT_SPEAKER_TAKE.wav")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--out", options.out, "A new folder for the model, its C and its report")
      ->required()
      ->check(CLI::NonexistentPath);
  app.option_defaults()->always_capture_default();
  app.add_option("--epochs", options.epochs, "Passes over the data")->check(CLI::Range(1, 10000));
  app.add_option("--seed", options.seed, "Of the weights, the shuffles and the time shifts");
  app.add_flag("--validation", options.validation,
               "Score on takes 5 to 9, held out, and leave the test takes 0 to 4 unread");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return options;
}

}  // namespace spoken_digits
