#pragma once

#include "command/experiment.hpp"
#include "command/progress_bar.hpp"
#include "command/run_folder.hpp"
#include "command/score.hpp"

namespace command {

/// The training loop, with its checkpoints and its log.
class Trainer {
 public:
  /// It writes nothing yet. `clock` started with this process's work on the run.
  Trainer(Experiment& experiment, const Stopwatch& clock, const RunFolder& folder);

  /// Loads the folder's checkpoint.
  void resume();
  /// Trains to the last epoch. Within an `InterruptScope` it throws `Interrupted` after a signal;
  /// and it throws an error that names the layer if training diverges.
  void train(double checkpoint_seconds, bool quiet);

  int64_t epochs() const { return epochs_; }
  int64_t steps() const { return steps_; }
  /// Including those before an interruption.
  double seconds() const { return earlier_seconds_ + clock_.seconds(); }
  const stepgrad::quant::History& history() const { return history_; }

 private:
  void step(const stepgrad::nn::Batch& batch);
  stepgrad::Tensor loss_of(const stepgrad::Tensor& outputs, const stepgrad::nn::Batch& batch) const;
  /// Returns a line for the terminal.
  std::string finish_epoch();
  /// Those of config.json, but for where the data lies.
  std::string options_in_folder() const;
  void save();
  void stop_if_interrupted();
  /// Throws if `place`, a phrase for what is not finite, is given.
  void stop_if_diverged(const std::optional<std::string>& place) const;

  Experiment& experiment_;
  const TrainingFlags& flags_;
  stepgrad::nn::Module& model_;
  const RunFolder& folder_;
  const Stopwatch& clock_;

  stepgrad::nn::DataLoader loader_;
  int64_t epochs_;
  std::unique_ptr<stepgrad::nn::Optimizer> optimizer_;
  stepgrad::nn::LRScheduler schedule_;
  stepgrad::quant::History history_;
  std::string log_;  ///< The lines of metrics.jsonl.
  int64_t steps_ = 0, fingerprint_;
  double epoch_loss_ = 0, earlier_seconds_ = 0, saved_at_ = 0;
  stepgrad::Tensor stored_log_, stored_options_;
  stepgrad::nn::Checkpoint checkpoint_;
};

}  // namespace command
