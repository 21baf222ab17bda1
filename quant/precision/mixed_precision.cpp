#include <map>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/calibration/calibrate.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/precision/knapsack.hpp>
#include <stepgrad/quant/precision/mixed_precision.hpp>

namespace stepgrad::quant {
namespace {

/// Prepares and calibrates the model, and takes the quantizers off again unless `keep` says not to.
bool try_options(nn::Module& model, const Batches& batches, const PrepareOptions& options,
                 FunctionRef<bool()> keep) {
  Example example;
  batches.for_each("prepare_within", [&](const Example& inputs) {
    if (example.empty()) example = inputs;
  });
  prepare(model, example, options);
  bool kept = false;
  Cleanup cleanup;
  cleanup.add([&] {
    if (!kept) unprepare(model);
  });
  calibrate(model, batches);
  kept = keep();
  return kept;
}

/// What each weight would cost and harm at each width.
struct Survey {
  Survey(nn::Module& model, const Batches& batches, const MixedPrecisionOptions& options) {
    std::map<std::string, size_t> places;
    for (const int width : options.widths) {
      PrepareOptions uniform = options.prepare;
      uniform.weight_bits = width;
      try_options(model, batches, uniform, [&] {
        for (const Sensitivity& one : sensitivity(model, batches, {options.damage, false})) {
          const Quantized& weight = one.quantized;
          const size_t place = places.try_emplace(weight.path, paths.size()).first->second;
          if (place == paths.size()) {
            paths.push_back(weight.path);
            widths.emplace_back();
            alternatives.emplace_back();
          }
          widths[place].push_back(weight.target.bits);
          alternatives[place].push_back(
              {ceil_div(weight.quantizer->stored_bits(weight.target.shape), 8), one.damage});
        }
        return false;
      });
    }
  }

  std::vector<std::string> paths;
  std::vector<std::vector<int>> widths;
  std::vector<std::vector<Alternative>> alternatives;
};

}  // namespace

PrepareOptions prepare_within(nn::Module& model, int64_t max_bytes, const Batches& batches,
                              const MixedPrecisionOptions& options) {
  STEPGRAD_CHECK(max_bytes > 0 && !options.widths.empty() && options.size, ValueError,
                 "prepare_within: got {} bytes and {} widths, expected at least one of each, and "
                 "a size function",
                 max_bytes, options.widths.size());
  for (const int width : options.widths) {
    STEPGRAD_CHECK(width != unquantized, ValueError,
                   "prepare_within: got quant::unquantized among the widths; use an override to "
                   "leave a layer in float");
  }
  const Survey survey(model, batches, options);

  // What the size holds besides the weights is known only once a choice has been measured.
  for (int64_t budget = max_bytes;;) {
    const std::vector<size_t> choices = solve_knapsack(survey.alternatives, budget);
    PrepareOptions chosen = options.prepare;
    int64_t weight_bytes = 0;
    for (size_t i = 0; i < choices.size(); ++i) {
      chosen.overrides.push_back({survey.paths[i], survey.widths[i][choices[i]]});
      weight_bytes += survey.alternatives[i][choices[i]].bytes;
    }
    int64_t size = 0;
    const auto fits = [&] {
      size = options.size(model);
      return size <= max_bytes;
    };
    if (try_options(model, batches, chosen, fits)) return chosen;
    STEPGRAD_CHECK(weight_bytes <= budget, ValueError,
                   "prepare_within: the model takes {} bytes at its narrowest, but the budget is "
                   "{}; raise it, allow narrower widths, or use a smaller model",
                   size, max_bytes);
    budget = weight_bytes - (size - max_bytes);
  }
}

}  // namespace stepgrad::quant
