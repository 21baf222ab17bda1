// Reproduces the figures of docs/accuracy.md.
#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "accuracy/c_check.hpp"
#include "accuracy/comparison.hpp"
#include "accuracy/figures.hpp"
#include "accuracy/options.hpp"
#include "accuracy/research.hpp"
#include "accuracy/scores.hpp"
#include "demo/fashion_mnist.hpp"

using namespace stepgrad;
using namespace accuracy;

namespace {

/// The two data sets have the same files and shapes.
demo::Dataset load(Images images, const Options& options) {
  if (images == Images::mnist && options.data.empty())
    throw Error(options.figure + " is on MNIST; give the folder of its four IDX files with --data");
  return demo::load_fashion_mnist(
      options.data.empty() ? "/usr/share/datasets/fashion-mnist" : options.data,
      options.validation);
}

void measure(const Figure& figure, const demo::Dataset& data, const Options& options) {
  Scores scores;
  for (const uint64_t seed : options.seeds) {
    const Trained trained = train(figure.recipe, data.train, data.held_out, seed);
    scores.push_back(trained.accuracy);
    fmt::print("seed {}: {:.2f}%, {} bytes of {}\n", seed, trained.accuracy, trained.bytes,
               trained.integer ? "file" : "parameters");
    if (figure.outcome == Outcome::c_files && trained.integer) {
      fmt::print("  as C: the same bits on all {} images, with at most {} bytes of constants\n",
                 data.held_out.y.numel(),
                 check_as_c(*trained.integer, options.output, data.held_out.x, trained.logits));
    }
    std::fflush(stdout);
  }
  fmt::print("{}: {}%\n", figure.name, scores.text());
}

void run(int argc, char** argv) {
  std::vector<std::string> names;
  for (const Figure& figure : figures()) names.push_back(figure.name);
  const Options options = parse_options(argc, argv, names);
  Figure figure = figures()[std::find(names.begin(), names.end(), options.figure) - names.begin()];
  figure.recipe.epochs = options.epochs.value_or(figure.recipe.epochs);
  const demo::Dataset data = load(figure.images, options);
  if (figure.outcome == Outcome::plot) {
    quant::save_svg(compare_methods(figure.recipe, data.train, data.held_out, options.seeds),
                    options.output + "/accuracy.svg");
  } else if (figure.outcome == Outcome::research_table) {
    compare_research_methods(data.train, data.held_out, options.seeds, figure.recipe.epochs);
  } else {
    measure(figure, data, options);
  }
  fmt::print("on {} {} images, after {} epochs; {:.0f} CPU seconds on {} thread(s)\n",
             data.held_out.y.numel(), options.validation ? "validation" : "test",
             figure.recipe.epochs, static_cast<double>(std::clock()) / CLOCKS_PER_SEC,
             get_num_threads());
}

}  // namespace

int main(int argc, char** argv) try { run(argc, argv); } catch (const std::exception& error) {
  std::fprintf(stderr, "stepgrad-accuracy: %s\n", error.what());
  return 1;
}
