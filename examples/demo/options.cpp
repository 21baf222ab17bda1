#include "demo/options.hpp"

#include <CLI/CLI.hpp>
#include <filesystem>

namespace demo {
namespace {

/// Finds a mistyped folder before the training, and not after it.
std::string check_parent_folder(const std::string& path) {
  return CLI::ExistingDirectory(std::filesystem::absolute(path).parent_path().string());
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Trains a small CNN on Fashion-MNIST with quantization-aware training.");
  app.option_defaults()->always_capture_default();
  const CLI::Validator width = CLI::Range(2, 16) | CLI::IsMember({32});
  app.add_option("--data", options.data, "The folder with the four IDX files");
  app.add_option("--epochs", options.epochs, "Passes over the data")->check(CLI::Range(1, 10000));
  app.add_option("--weight-bits", options.weight_bits, "32 is float")->check(width);
  app.add_option("--activation-bits", options.activation_bits, "32 is float")->check(width);
  app.add_option("--seed", options.seed, "Of the initial weights and the shuffles");
  app.add_flag("--validation", options.validation,
               "Score on the last 10,000 training images, held out, and leave the test set unread");
  app.add_option("--save", options.save, "Write the trained state to this safetensors file")
      ->check(check_parent_folder);
  app.add_option("--output", options.output, "Write the converted, packed model to this file")
      ->check(check_parent_folder);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return options;
}

}  // namespace demo
