#pragma once

#include <stepgrad/quant/calibration/batches.hpp>

namespace stepgrad::quant {

/// The options of `adaround`.
struct AdaRoundOptions {
  int64_t steps = 1000;  ///< For each layer, on one batch each.
  double lr = 0.03;      ///< Adam's rate.
  /// The penalty's lambda. The output's error is scaled so that nearest rounding costs 1 for each
  /// weight, so one value suits layers of any size and scale.
  double penalty = 10;
  double warmup = 0.2;                   ///< This share of the steps has no penalty.
  double beta_start = 20, beta_end = 2;  ///< The penalty's exponent falls along a cosine.
  bool calibrate = true;  ///< Whether to call `calibrate` first. Otherwise the grids are kept.
};

/// The mean squared error of a layer's output against the float model's, on the batches given.
struct AdaRoundResult {
  std::string weight;           ///< The parameter's path.
  double nearest_error, error;  ///< With nearest rounding, and with the one chosen.
};

/// Chooses, layer by layer, the rounding of a prepared model's weights that best keeps each output,
/// or nearest rounding where that is no worse. It then writes the rounded values into the weights
/// and stops their observers, so the model saves, loads and converts like any prepared one. If it
/// throws, nothing has changed. It holds one layer's inputs and outputs for all batches at a time.
std::vector<AdaRoundResult> adaround(nn::Module& model, const Batches& batches,
                                     const AdaRoundOptions& options = {});

}  // namespace stepgrad::quant
