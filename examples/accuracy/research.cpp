#include "accuracy/research.hpp"

#include <fmt/format.h>

#include <stepgrad/quant.hpp>

#include "accuracy/scores.hpp"

namespace accuracy {

using namespace stepgrad;

namespace {

/// One way to fine-tune a trained float model.
struct Setting {
  std::string name;
  std::function<void(nn::Module&, const Tensor& sample)> prepare{};
  std::optional<nn::DistillationOptions> distillation{};
  bool trains = true;
};

Setting prepared_with(std::string name, const quant::PrepareOptions& options) {
  return {std::move(name), [options](nn::Module& model, const Tensor& sample) {
            quant::prepare(model, sample, options);
            quant::calibrate(model, sample);
          }};
}

Setting two_bits(std::string name, const quant::OscillationOptions& options = {}) {
  return prepared_with(std::move(name), {.weight_bits = 2,
                                         .activation_bits = 2,
                                         .weight_quantizer = quant::oscillation_control(options)});
}

/// The share of all weights that oscillate, in percent; none if they are not tracked.
std::optional<double> oscillating(const nn::Module& model) {
  double count = 0, all = 0;
  for (const quant::Quantized& entry : quant::quantized_tensors(model)) {
    const auto tracked = entry.quantizer.as<quant::OscillationFakeQuantize>();
    if (!tracked) continue;
    all += static_cast<double>(entry.target.shape.numel());
    count += static_cast<double>(entry.target.shape.numel()) * tracked->oscillating_share();
  }
  return all > 0 ? std::optional(100 * count / all) : std::nullopt;
}

class Study {
 public:
  Study(const nn::Batch& data, const nn::Batch& held_out, std::vector<uint64_t> seeds,
        int64_t epochs)
      : seeds_(std::move(seeds)), epochs_(epochs), held_out_(shrunk(held_out, {})) {
    const int64_t cut = data.y.numel() * 5 / 6;
    train_ = shrunk(data, {.stop = cut});
    validation_ = shrunk(data, {.start = cut});
    for (const uint64_t seed : seeds_) {
      manual_seed(seed);
      floats_.push_back(
          nn::sequential(dense(196, 96), dense(96, 64), dense(64, 32), nn::Linear(32, 10)));
      tune(floats_.back(), {}, 2 * epochs_);
    }
  }

  /// Prints the row of the setting that validates best within `max_bytes`, and returns its bytes.
  int64_t row(const std::string& method, const std::vector<Setting>& settings,
              int64_t max_bytes = INT64_MAX) {
    Models best;
    for (const Setting& setting : settings) {
      Models models = run(setting);
      fmt::print(stderr, "{} {}: {}% on validation, {} bytes\n", method, setting.name,
                 models.validation.text(), models.bytes);
      if (models.bytes <= max_bytes &&
          (best.each.empty() || models.validation.mean() > best.validation.mean()))
        best = std::move(models);
    }
    if (best.each.empty()) {
      fmt::print("| {} | none fits | | | |\n", method);
      return 0;
    }
    Scores scores;
    for (nn::Sequential& model : best.each) scores.push_back(accuracy_of(model, held_out_));
    fmt::print("| {} | {} | {} | {} | {} |\n", method, best.name, scores.text(), best.bytes,
               best.oscillating.empty() ? "" : best.oscillating.text());
    std::fflush(stdout);
    return best.bytes;
  }

 private:
  struct Models {
    std::string name;
    std::vector<nn::Sequential> each;
    Scores validation, oscillating;
    int64_t bytes = 0;  ///< Of the largest.
  };

  static nn::Sequential dense(int64_t in, int64_t out) {
    return nn::sequential(nn::Linear(in, out), nn::BatchNorm1d(out), nn::ReLU());
  }

  /// Some of the images, at 14x14 and flat.
  static nn::Batch shrunk(const nn::Batch& images, const Slice& part) {
    return {avg_pool2d(images.x.slice(0, part), 2).flatten(1), images.y.slice(0, part)};
  }

  static double accuracy_of(nn::Module& model, const nn::Batch& data) {
    const NoGrad no_grad;
    return 100 * mean((argmax(model.eval()(data.x), 1) == data.y).to(float64)).item();
  }

  void tune(nn::Module& model, const std::optional<nn::Teacher>& teacher, int64_t epochs) const {
    nn::DataLoader loader(train_.x, train_.y, {.batch_size = 128, .shuffle = true});
    nn::Adam optimizer(model.train().parameters(), {.lr = 2e-3});
    const int64_t steps = epochs * loader.size();
    nn::CosineAnnealingLR schedule(optimizer, steps);
    for (int64_t step = 0; step < steps;) {
      for (const auto& [x, y] : loader) {
        quant::set_progress(model, static_cast<double>(++step) / static_cast<double>(steps));
        optimizer.zero_grad();
        const Tensor loss =
            teacher ? teacher->loss(model(x), x, y) : nn::cross_entropy(model(x), y);
        (loss + quant::penalty(model)).backward();
        optimizer.step();
        schedule.step();
      }
    }
  }

  Models run(const Setting& setting) const {
    Models models{setting.name};
    for (size_t i = 0; i < seeds_.size(); ++i) {
      manual_seed(seeds_[i]);
      nn::Sequential& model = models.each.emplace_back(nn::clone(floats_[i]));
      std::optional<nn::Teacher> teacher;
      if (setting.distillation) teacher.emplace(model, *setting.distillation);
      if (setting.prepare) setting.prepare(model, train_.x.slice(0, {.stop = 512}));
      if (setting.trains) tune(model, teacher, epochs_);
      models.validation.push_back(accuracy_of(model, validation_));
      int64_t bytes = 0;
      if (setting.prepare) {
        bytes = quant::model_bytes(model);
        if (const auto share = oscillating(model)) models.oscillating.push_back(*share);
      } else {
        for (const Tensor& parameter : model.parameters()) bytes += parameter.nbytes();
      }
      models.bytes = std::max(models.bytes, bytes);
    }
    return models;
  }

  std::vector<uint64_t> seeds_;
  int64_t epochs_;
  nn::Batch held_out_, train_, validation_;
  std::vector<nn::Sequential> floats_;
};

void compare_at_two_bits(Study& study) {
  std::vector<Setting> distilled, dampened, frozen;
  for (const auto& options : {nn::DistillationOptions{2, 0.5}, nn::DistillationOptions{4, 0.9}}) {
    distilled.push_back(
        two_bits(fmt::format("temperature {}, alpha {}", options.temperature, options.alpha)));
    distilled.back().distillation = options;
  }
  for (const double strength : {0.001, 0.01, 0.1})
    dampened.push_back(two_bits(fmt::format("dampening {}", strength), {.dampening = strength}));
  for (const double first : {0.04, 0.1, 0.25}) {
    frozen.push_back(
        two_bits(fmt::format("threshold {} to {}", first, first / 4),
                 {.freezing = true, .first_threshold = first, .last_threshold = first / 4}));
  }
  study.row("W2A2", {two_bits("")});
  study.row("W2A2, distilled", distilled);
  study.row("W2A2, dampened", dampened);
  study.row("W2A2, frozen", frozen);
}

Setting uniform(int bits, bool trains = true) {
  Setting setting = prepared_with("", {.weight_bits = bits});
  setting.trains = trains;
  return setting;
}

std::vector<Setting> mixed_within(int64_t bytes, bool trains = true) {
  const auto by = [&](const char* name, const quant::Damage& damage) {
    const auto prepare = [=](nn::Module& model, const Tensor& sample) {
      quant::prepare_within(model, bytes, sample, {.damage = damage});
    };
    return Setting{name, prepare, {}, trains};
  };
  return {by("squared error", quant::squared_error), by("divergence", quant::divergence)};
}

void compare_mixed_widths(Study& study) {
  for (const bool trains : {false, true}) {
    const std::string note = trains ? "" : ", not fine-tuned";
    const int64_t narrow = study.row("W2A8" + note, {uniform(2, trains)});
    const int64_t wide = study.row("W3A8" + note, {uniform(3, trains)});
    study.row("mixed, halfway between" + note, mixed_within((narrow + wide) / 2, trains));
    if (!trains) study.row("mixed, in the size of W3A8" + note, mixed_within(wide, trains));
  }
}

void compare_learned_widths(Study& study) {
  const int64_t budget = study.row("W4A8", {uniform(4)});
  for (const int64_t group : {0, 16}) {
    std::vector<Setting> learned;
    for (const double penalty : {5.0, 10.0, 20.0}) {
      const quant::DiffQOptions options{
          .size_penalty = penalty, .group_size = group, .max_bits = 8, .speed = 10};
      learned.push_back(prepared_with(fmt::format("size penalty {}", penalty),
                                      {.weight_quantizer = quant::diffq(options)}));
    }
    study.row(group == 0 ? "DiffQ, per tensor" : "DiffQ, groups of 16", learned, budget);
  }
}

}  // namespace

void compare_research_methods(const nn::Batch& data, const nn::Batch& held_out,
                              const std::vector<uint64_t>& seeds, int64_t epochs) {
  Study study(data, held_out, seeds, epochs);
  fmt::print(
      "| Method | Setting | Accuracy, % | Bytes | Oscillating, % |\n|---|---|---|---|---|\n");
  study.row("float", {Setting{}});
  compare_at_two_bits(study);
  compare_mixed_widths(study);
  compare_learned_widths(study);
}

}  // namespace accuracy
