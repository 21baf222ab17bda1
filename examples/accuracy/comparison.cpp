#include "accuracy/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "accuracy/scores.hpp"

namespace accuracy {

using namespace stepgrad;

namespace {

// At its one width, "binary" is "recommended".
constexpr std::array compared{"recommended", "learned", "observed",     "ternary",   "gaussian",
                              "pact",        "dorefa",  "power-of-two", "stochastic"};

bool applies(const std::string& name, int bits) {
  return std::any_of(quant::methods().begin(), quant::methods().end(), [&](const auto& method) {
    return method.name == name && (method.only_bits == 0 || method.only_bits == bits);
  });
}

}  // namespace

quant::Chart compare_methods(Recipe recipe, const nn::Batch& data, const nn::Batch& held_out,
                             const std::vector<uint64_t>& seeds) {
  double kilobytes = 0;
  const auto run = [&] {
    Scores scores;
    for (const uint64_t seed : seeds) {
      const Trained trained = train(recipe, data, held_out, seed);
      scores.push_back(trained.accuracy);
      kilobytes = static_cast<double>(trained.bytes) / 1000;
    }
    return scores;
  };
  const Scores in_float = run();
  fmt::print("float: {}% in {:.0f} kB\n\n", in_float.text(), kilobytes);
  quant::Chart chart{.title = "Weights and activations at 1, 2, 3 and 4 bits",
                     .x = {.label = "size of the integer model's file, kB"},
                     // A method that fails altogether must not flatten the rest.
                     .y = {.label = "accuracy, %", .min = in_float.mean() - 5},
                     .height = 460};

  fmt::print("| Method | 1 bit | 2 bits | 3 bits | 4 bits |\n|---|---|---|---|---|\n");
  for (const char* name : compared) {
    quant::Series series{.name = name, .mark = quant::Mark::line_and_points};
    fmt::print("| `{}` |", name);
    for (int bits = 1; bits <= 4; ++bits) {
      if (!applies(name, bits)) {
        fmt::print(" |");
        continue;
      }
      recipe.quantization = quant::options_for_method(name, bits, bits);
      const Scores scores = run();
      series.x.push_back(kilobytes);
      series.y.push_back(scores.mean());
      fmt::print(" {} |", scores.text());
      std::fflush(stdout);
    }
    fmt::print("\n");
    chart.series.push_back(std::move(series));
  }
  const std::vector<double> sizes = chart.series.front().x;
  chart.series.push_back(
      {"float", sizes, std::vector(sizes.size(), in_float.mean()), quant::Mark::dashed_line});
  return chart;
}

}  // namespace accuracy
