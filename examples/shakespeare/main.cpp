// A character-level GPT, in float and at 4 bits. See docs/shakespeare.md.
#include <fmt/format.h>

#include <filesystem>
#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/quant.hpp>

#include "shakespeare/corpus.hpp"
#include "shakespeare/options.hpp"
#include "zoo/models.hpp"

using namespace stepgrad;
using namespace shakespeare;

namespace {

constexpr int64_t batch_size = 16, context = zoo::Gpt::context;

/// The output layer scores each token by that token's own embedding.
zoo::Gpt tied_gpt(const Corpus& corpus) {
  zoo::Gpt model(std::ssize(corpus.alphabet));
  const NoGrad no_grad;
  // An embedding starts at unit variance, which as an output layer would give huge scores.
  normal_(*model.tokens->weight, 0, 0.05);
  normal_(*model.positions->weight, 0, 0.05);
  model.head->weight.tie(model.tokens->weight);
  return model;
}

Tensor next_token_loss(const Tensor& scores, const Tensor& next) {
  return nn::cross_entropy(scores.flatten(0, 1), next.flatten());
}

/// A model in the course of its training.
struct Run {
  Run(const Corpus& corpus, const Options& options)
      : model(tied_gpt(corpus)),
        optimizer(model.parameters(), {.lr = 3e-3, .betas = {0.9, 0.99}}),
        schedule(optimizer, options.steps - options.steps / 20,
                 {.warmup_steps = options.steps / 20}),
        batches(options.seed + 1) {}

  void continue_from(Run& other) {
    nn::load_state_dict(model, nn::state_dict(other.model));
    optimizer.load_state_dict(other.optimizer.state_dict());
    schedule.load_state_dict(other.schedule.state_dict());
    batches = other.batches;
    step = other.step;
  }

  void quantize(const Tensor& example, const Options& options) {
    quant::prepare(
        model, example,
        {.weight_bits = options.weight_bits, .activation_bits = options.activation_bits});
    for (const auto& [path, quantizer] : quant::named_quantizers(model))
      optimizer.add_param_group(quantizer->parameters());
  }

  void train_until(int last_step, const std::string& name, const Corpus& corpus,
                   quant::History& history) {
    double total_loss = 0;
    for (int unreported = 1; step < last_step; ++unreported) {
      const auto [x, y] = corpus.random_batch(batch_size, batches);
      optimizer.zero_grad();
      const Tensor loss = next_token_loss(model(x), y);
      loss.backward();
      optimizer.step();
      schedule.step();
      total_loss += loss.item();
      if (++step % 100 != 0 && step < last_step) continue;
      history.add("Training loss", name, step, total_loss / unreported);
      history.add_scales(model, step);
      fmt::print("{:5}  step {}  loss {:.4f}\n", name, step, total_loss / unreported);
      std::fflush(stdout);
      total_loss = unreported = 0;
    }
  }

  zoo::Gpt model;
  nn::AdamW optimizer;
  nn::CosineAnnealingLR schedule;
  Generator batches;
  int step = 0;
};

/// In nats for each character.
double validation_loss(auto& model, const Corpus& corpus) {
  const NoGrad no_grad;
  const nn::Batch all = corpus.validation();
  double total = 0;
  for (const auto& [x, y] : nn::DataLoader(all.x, all.y, {.batch_size = batch_size}))
    total += next_token_loss(model(x), y).item() * static_cast<double>(y.numel());
  return total / static_cast<double>(all.y.numel());
}

/// Continues a window of the held-out text.
std::string sample(const quant::IntegerModel& model, const Corpus& corpus, int length) {
  constexpr double temperature = 0.8;
  Tensor window = corpus.validation().x.narrow(0, 0, 1);
  std::string text;
  while (std::ssize(text) < length) {
    // The largest of the scores plus Gumbel noise is a draw from their softmax.
    const Tensor scores = model(window)[0][context - 1] / temperature;
    const Tensor token = argmax(scores - log(-log(rand_like(scores))));
    text += corpus.alphabet[token.item<int64_t>()];
    window = cat({window.narrow(1, 1, context - 1), token.view({1, 1})}, 1);
  }
  return text;
}

void run(const Options& options) {
  const Corpus corpus(options.data, context);
  const std::filesystem::path out = options.out;
  if (!out.empty()) std::filesystem::create_directories(out);
  const Tensor example = corpus.validation().x.slice(0, {.stop = batch_size});
  const std::string name = fmt::format("W{}A{}", options.weight_bits, options.activation_bits);

  manual_seed(options.seed);
  // The two share their first half, in float. They get the same batches, rates and number of steps.
  Run reference(corpus, options), quantized(corpus, options);
  quant::History history;
  reference.train_until(options.steps / 2, "float", corpus, history);
  quantized.continue_from(reference);
  quantized.quantize(example, options);
  quantized.train_until(options.steps, name, corpus, history);
  reference.train_until(options.steps, "float", corpus, history);

  // Attention, LayerNorm and GELU stay in float.
  const quant::IntegerModel packed = quant::convert(quantized.model, {.allow_float = true});
  const double float_loss = validation_loss(reference.model.eval(), corpus);
  const double loss = validation_loss(packed, corpus);
  fmt::print("\nvalidation loss  {:.4f} in float, {:.4f} at {}: {:+.2f}%\n", float_loss, loss, name,
             100 * (loss / float_loss - 1));
  fmt::print("size             {:.0f} kB packed\n", static_cast<double>(packed.file_size()) / 1000);
  fmt::print("\n{}\n", sample(packed, corpus, options.sample_length));
  if (out.empty()) return;

  packed.save(out / "gpt.safetensors");
  write_file_atomically((out / "alphabet.txt").string(), corpus.alphabet);
  quant::write_report(quantized.model, example, out / "report.html",
                      {.title = "A character-level GPT at " + name,
                       .facts = {{"Validation loss, float", fmt::format("{:.4f}", float_loss)},
                                 {"Validation loss, " + name, fmt::format("{:.4f}", loss)}},
                       .history = &history});
}

}  // namespace

int main(int argc, char** argv) try {
  run(parse_options(argc, argv));
} catch (const std::exception& error) {
  std::fprintf(stderr, "stepgrad-shakespeare: %s\n", error.what());
  return 1;
}
