#include "accuracy/options.hpp"

#include <CLI/CLI.hpp>

namespace accuracy {

Options parse_options(int argc, char** argv, const std::vector<std::string>& figures) {
  Options options;
  CLI::App app("Reproduces one figure of docs/accuracy.md.");
  app.add_option("figure", options.figure)->required()->check(CLI::IsMember(figures));
  app.add_option("--data", options.data, "The folder with the four IDX files; MNIST needs it")
      ->check(CLI::ExistingDirectory);
  app.add_option("--output", options.output, "The folder for the exported C and for the plot")
      ->check(CLI::ExistingDirectory)
      ->capture_default_str();
  app.add_option("--seeds", options.seeds, "One run for each")->capture_default_str();
  app.add_option("--epochs", options.epochs, "In place of the recipe's")
      ->check(CLI::Range(1, 10000));
  app.add_flag("--validation", options.validation,
               "Score on the last 10,000 training images, held out, and leave the test set unread");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return options;
}

}  // namespace accuracy
