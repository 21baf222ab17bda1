#include "command/trainer.hpp"

#include <cmath>
#include <fstream>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>

#include "command/divergence.hpp"
#include "command/interrupt.hpp"
#include "command/json_file.hpp"

namespace command {

using namespace stepgrad;

namespace {

nn::DataLoader make_loader(const nn::Batch& data, const RunOptions& options) {
  const TrainingFlags& flags = options.training;
  const auto augment = [shift = flags.shift, flip = flags.flip](Tensor x) {
    if (shift > 0) x = nn::random_crop(x, {x.size(2), x.size(3)}, shift);
    return flip ? nn::random_horizontal_flip(x) : x;
  };
  const int64_t count = data.x.size(0);
  return {data.x,
          data.y,
          {.batch_size = flags.batch_size,
           .shuffle = true,
           // Batch norm cannot learn from a last batch of one example.
           .drop_last = count > flags.batch_size && count % flags.batch_size == 1,
           .transform = augment}};
}

/// A small table has only a step or two in an epoch.
int64_t default_epochs(int64_t steps_per_epoch) {
  return std::clamp<int64_t>(round_up(2000 / steps_per_epoch, 5), 5, 200);
}

std::unique_ptr<nn::Optimizer> make_optimizer(const nn::Module& model, const TrainingFlags& flags) {
  const nn::AdamOptions adam{.lr = flags.lr, .weight_decay = flags.weight_decay};
  if (flags.optimizer == "adam") return std::make_unique<nn::Adam>(model.parameters(), adam);
  if (flags.optimizer == "adamw") return std::make_unique<nn::AdamW>(model.parameters(), adam);
  return std::make_unique<nn::SGD>(
      model.parameters(),
      nn::SGDOptions{.lr = flags.lr, .momentum = 0.9, .weight_decay = flags.weight_decay});
}

nn::LRScheduler make_schedule(nn::Optimizer& optimizer, const TrainingFlags& flags, int64_t steps) {
  STEPGRAD_CHECK(steps == 0 || flags.warmup_steps < steps, ValueError,
                 "--warmup-steps: got {}, but the whole run has {} steps", flags.warmup_steps,
                 steps);
  const int64_t length = std::max<int64_t>(steps - flags.warmup_steps, 1);
  if (flags.schedule == "cosine")
    return nn::CosineAnnealingLR(optimizer, length, {.warmup_steps = flags.warmup_steps});
  const double slope = flags.schedule == "linear" ? 1 / static_cast<double>(length) : 0;
  const auto curve = [slope](double lr, int64_t step) {
    return lr * std::max(0.0, 1 - slope * static_cast<double>(step));
  };
  return {optimizer, curve, flags.warmup_steps};
}

Tensor as_bytes(const std::string& text) {
  return tensor(std::vector<uint8_t>(text.begin(), text.end()));
}

std::string as_text(const Tensor& bytes) {
  const auto letters = bytes.to_vector<uint8_t>();
  return {letters.begin(), letters.end()};
}

}  // namespace

Trainer::Trainer(Experiment& experiment, const Stopwatch& clock, const RunFolder& folder)
    : experiment_(experiment),
      flags_(experiment.options.training),
      model_(*experiment.model),
      folder_(folder),
      clock_(clock),
      loader_(make_loader(experiment.data.train, experiment.options)),
      epochs_(flags_.epochs.value_or(default_epochs(loader_.size()))),
      optimizer_(make_optimizer(model_, flags_)),
      schedule_(make_schedule(*optimizer_, flags_, epochs_ * loader_.size())),
      fingerprint_(experiment.checksum),
      stored_log_(as_bytes("")),
      stored_options_(as_bytes("")),
      checkpoint_{{"model", model_},           {"optimizer", *optimizer_},  {"schedule", schedule_},
                  {"loader", loader_},         {"history", history_},       {"steps", steps_},
                  {"epoch_loss", epoch_loss_}, {"seconds", saved_at_},      {"log", stored_log_},
                  {"data", fingerprint_},      {"options", stored_options_}} {}

void Trainer::resume() {
  const int64_t present_data = fingerprint_;
  checkpoint_.load(folder_.path(checkpoint_file));
  STEPGRAD_CHECK(fingerprint_ == present_data, FileError,
                 "the data in '{}' has changed since this run began; restore it, or start anew",
                 experiment_.options.data.path);
  STEPGRAD_CHECK(as_text(stored_options_) == options_in_folder(), FileError,
                 "'{}' has changed since this run began; it held {}", folder_.path(config_file),
                 as_text(stored_options_));
  earlier_seconds_ = saved_at_;
  log_ = as_text(stored_log_);
}

void Trainer::train(double checkpoint_seconds, bool quiet) {
  write_file_atomically(folder_.path(metrics_file), log_);  // Without what followed the checkpoint.
  stored_options_ = as_bytes(options_in_folder());
  ProgressBar bar(epochs_ * loader_.size(), steps_);
  const int64_t epochs_a_line = epochs_ <= 30 ? 1 : epochs_ / 10;
  while (loader_.epoch() < epochs_) {
    for (const nn::Batch& batch : loader_) {
      step(batch);
      bar.update(steps_);
      stop_if_interrupted();
      if (seconds() - saved_at_ >= checkpoint_seconds) save();
    }
    const std::string line = finish_epoch();
    stop_if_interrupted();  // Before printing: Ctrl-C also ends the reader of a pipe.
    if (!quiet && (loader_.epoch() % epochs_a_line == 0 || loader_.epoch() == epochs_)) {
      bar.erase();
      fmt::print("{}\n", line);
    }
    if (loader_.epoch() == 1 || seconds() - saved_at_ >= 1) save();
  }
  save();
  stop_if_interrupted();
}

void Trainer::step(const nn::Batch& batch) {
  quant::set_progress(model_,
                      static_cast<double>(steps_) / static_cast<double>(epochs_ * loader_.size()));
  const Tensor x = experiment_.data.schema.scale(batch.x);
  double loss = 0;
  try {
    optimizer_->zero_grad();
    const Tensor task_loss = loss_of(model_(x), batch);
    loss = task_loss.item();
    if (std::isfinite(loss)) {
      (task_loss + flags_.penalty_weight * quant::penalty(model_)).backward();
      if (flags_.clip_grad_norm > 0)
        nn::clip_grad_norm_(model_.parameters(), flags_.clip_grad_norm);
    }
  } catch (const Error&) {  // Quantizers throw on what is not finite.
    stop_if_diverged(first_non_finite(model_, x));
    throw;
  }
  if (!std::isfinite(loss)) stop_if_diverged(first_non_finite(model_, x).value_or("the loss"));
  optimizer_->step();
  schedule_.step();
  epoch_loss_ += loss / static_cast<double>(loader_.size());
  ++steps_;
}

Tensor Trainer::loss_of(const Tensor& outputs, const nn::Batch& batch) const {
  if (experiment_.data.schema.is_regression()) return nn::mse_loss(outputs, batch.y);
  const Tensor logits = as_rows(outputs);
  Tensor loss =
      nn::cross_entropy(logits, batch.y.flatten(), {.label_smoothing = flags_.label_smoothing});
  if (!experiment_.teacher) return loss;
  const Tensor taught = nn::distillation_loss(logits, as_rows((*experiment_.teacher)(batch.x)), {},
                                              {.temperature = flags_.temperature});
  return (1 - flags_.teacher_share) * loss + flags_.teacher_share * taught;
}

std::string Trainer::finish_epoch() {
  const nn::Dataset& data = experiment_.data;
  stop_if_diverged(first_non_finite_state(model_));
  const nn::EvalScope evaluating(model_);
  const auto diagnose = [&] { return first_non_finite(model_, experiment_.calibration[0]); };
  Figures figures;
  try {
    const auto integer = experiment_.quantization->converted();  // The same outputs, sooner.
    figures = evaluate(data.schema, data.test, [&](const Tensor& arranged) {
      const Tensor x = data.schema.scale(arranged);
      return integer ? (*integer)(x) : model_(x);
    });
  } catch (const Error&) {
    stop_if_diverged(diagnose());
    throw;
  }
  const auto [name, value] = figures.front();
  const double test_loss = figures.back().second, train_loss = std::exchange(epoch_loss_, 0);
  if (!std::isfinite(test_loss)) stop_if_diverged(diagnose().value_or("the test loss"));

  const auto epoch = static_cast<double>(loader_.epoch());
  history_.add("loss", "train", epoch, train_loss);
  history_.add("loss", "test", epoch, test_loss);
  history_.add(name, "test", epoch, value);
  history_.add_scales(model_, epoch);

  Json json = versioned_json();
  json.update({{"epoch", loader_.epoch()}, {"step", steps_}, {"train_loss", train_loss}});
  for (const auto& [key, figure] : figures) json[key] = figure;
  json.update({{"lr", schedule_.get_last_lr()[0]}, {"seconds", seconds()}});
  const std::string line = dump_json(json) + "\n";
  log_ += line;
  STEPGRAD_CHECK(std::ofstream(folder_.path(metrics_file), std::ios::app) << line << std::flush,
                 FileError, "cannot write '{}'", folder_.path(metrics_file));
  return fmt::format("epoch {:>{}}/{}  train loss {}  test loss {}  {}  {:.1f} s", loader_.epoch(),
                     std::to_string(epochs_).size(), epochs_, format_figure("loss", train_loss),
                     format_figure("loss", test_loss), to_text({figures.front()}), seconds());
}

std::string Trainer::options_in_folder() const {
  Json options = read_json(folder_.path(config_file));
  for (const char* movable : {"data", "test"}) options.erase(movable);
  return dump_json(options);
}

void Trainer::save() {
  stop_if_diverged(first_non_finite_state(model_));  // So that the last checkpoint stays usable.
  stored_log_ = as_bytes(log_);
  saved_at_ = seconds();
  checkpoint_.save(folder_.path(checkpoint_file));
}

void Trainer::stop_if_interrupted() {
  if (InterruptScope::signal() == 0) return;
  save();
  throw Interrupted(
      fmt::format("stopped and saved at step {} of {}", steps_, epochs_ * loader_.size()),
      InterruptScope::signal());
}

void Trainer::stop_if_diverged(const std::optional<std::string>& place) const {
  STEPGRAD_CHECK(!place, Error,
                 "training diverged by step {}: {} is not finite; lower --lr, or set "
                 "--clip-grad-norm",
                 steps_, *place);
}

}  // namespace command
