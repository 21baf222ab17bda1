#pragma once

#include <stepgrad/quant/calibration/batches.hpp>

namespace stepgrad::quant {

/// How far a batch's `output` is from the `reference`, as a mean over the batch.
using Damage = std::function<double(const Tensor& output, const Tensor& reference)>;

/// The mean squared difference, which suits any output.
double squared_error(const Tensor& output, const Tensor& reference);
/// For logits with the classes on the last axis: KL(reference || output), in nats.
double divergence(const Tensor& output, const Tensor& reference);

/// What one quantizer does to the model's output when it is the only one switched on.
struct Sensitivity {
  Quantized quantized;  ///< Its path, its tensor, and the quantizer itself.
  double damage;        ///< The mean over the examples.
  double changed;       ///< The share of predictions (the argmax of the last axis) that change.
};

/// The options of `sensitivity`.
struct SensitivityOptions {
  Damage damage = squared_error;  ///< Or `divergence`, or your own.
  bool activations = true;        ///< With `false`, only the weights are measured.
  /// Switches each off in turn, and compares with all on. This suits a model that was trained with
  /// its quantizers, which may not work at all without them.
  bool leave_one_out = false;
};

/// Measures each quantizer of a prepared model that has been trained or calibrated, against the
/// same model with all of them off. The worst comes first. It needs no labels, runs the model once
/// for each quantizer and batch, and changes nothing. Quantizers that are off are left out.
std::vector<Sensitivity> sensitivity(nn::Module& model, const Batches& batches,
                                     const SensitivityOptions& options = {});

/// As a table.
std::string to_string(const std::vector<Sensitivity>& sensitivities);

}  // namespace stepgrad::quant
