#pragma once

#include <stepgrad/nn/data/dataset.hpp>

#include "command/flags.hpp"

namespace command {

struct TableFlags {
  std::string separator, decimal, encoding = "UTF-8";
  bool header = false, no_header = false;
  int64_t skip_lines = 0;

  Flags flags();
  stepgrad::TableOptions options() const;
};

struct DataFlags {
  std::string path, test, task = "auto", scaling = "auto";
  Words labels, ignored, shape;
  double holdout = 0.2;
  int64_t split_seed = 0;
  bool validation = false;
  TableFlags table;

  Flags flags();
  stepgrad::nn::DatasetOptions options() const;
};

struct QuantizationFlags {
  int64_t weight_bits = 8, activation_bits = 8, calibration_examples = 2048;
  std::optional<int64_t> input_bits, group_size, max_bytes;
  std::string method = "recommended", observer;
  Words layer_bits;
  bool equalize = false, adaround = false, reestimate_batch_norm = false;

  Flags flags();
  bool is_float() const;
};

/// "float", or "W4A8 (pact)".
std::string to_text(const QuantizationFlags& flags);

struct TrainingFlags {
  std::optional<int64_t> epochs;
  int64_t batch_size = 64, warmup_steps = 0, shift = 0;
  std::string optimizer = "adam", schedule = "cosine", teacher;
  double lr = 0.002, weight_decay = 0, label_smoothing = 0, clip_grad_norm = 0;
  double teacher_share = 0.5, temperature = 2, penalty_weight = 1;
  bool flip = false;

  Flags flags();
};

/// All that decides a run's result. It is saved with the run.
struct RunOptions {
  std::string model = "auto", init;
  int64_t seed = 0;
  DataFlags data;
  QuantizationFlags quantization;
  TrainingFlags training;

  Flags model_flags();
  Flags flags() { return data.flags() + model_flags() + quantization.flags() + training.flags(); }
};

/// Where and how a run is carried out.
struct RunControl {
  std::string out, config;
  bool resume = false, overwrite = false;
  double checkpoint_seconds = 60;
  std::optional<int64_t> threads;

  Flags flags();
};

/// The names of the values of `nn::Scaling`, in their order.
const Words& scaling_names();
stepgrad::nn::Scaling scaling_named(const std::string& name);

}  // namespace command
