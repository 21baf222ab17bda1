#pragma once

#include "command/quantization.hpp"
#include "command/saved_model.hpp"

namespace command {

/// The data and the model that a run's options describe, ready to train.
struct Experiment {
  /// `resuming` skips the work whose results a checkpoint is about to replace.
  Experiment(const RunOptions& options, bool resuming);

  RunOptions options;
  stepgrad::nn::Dataset data;
  int64_t checksum;  ///< Of `data`.
  std::string architecture;
  stepgrad::nn::Child<stepgrad::nn::Module> model;
  int64_t parameters = 0;                     ///< Without those of quantizers.
  std::vector<stepgrad::Tensor> calibration;  ///< Scaled batches of training examples.
  std::optional<Quantization> quantization;
  std::optional<SavedModel> teacher;
};

/// Of all the examples and labels, to notice that they or their split have changed.
int64_t checksum_of(const stepgrad::nn::Dataset& data);

/// Adds a note if `run` was trained on another split of the data at `path`, or before it changed.
void note_other_split(stepgrad::nn::Dataset& data, const std::string& path, const std::string& run);

/// Loads what `model` has of a state, and passes over the rest, such as quantizers.
void load_weights(stepgrad::nn::Module& model, const stepgrad::nn::StateDict& state);

}  // namespace command
