// Trains a small CNN on Fashion-MNIST with 4-bit weights and activations.
#include <fmt/format.h>

#include <stepgrad/quant.hpp>

#include "demo/fashion_mnist.hpp"
#include "demo/options.hpp"
#include "demo/progress.hpp"
#include "zoo/models.hpp"

using namespace stepgrad;

namespace {

constexpr int64_t batch_size = 64;

/// Returns the seconds that it took.
double train(nn::Module& model, const nn::Batch& data, int64_t epochs) {
  nn::DataLoader loader(data.x, data.y, {.batch_size = batch_size, .shuffle = true});
  nn::Adam optimizer(model.parameters(), {.lr = 2e-3});
  nn::CosineAnnealingLR schedule(optimizer, epochs * loader.size());
  demo::Progress progress(epochs, loader.size());
  while (loader.epoch() < epochs) {
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      const Tensor loss = nn::cross_entropy(model(x), y);
      loss.backward();
      optimizer.step();
      schedule.step();
      progress.step(loss.item());
    }
  }
  return progress.seconds();
}

Tensor predict(auto& model, const Tensor& images) {
  const NoGrad no_grad;
  std::vector<Tensor> logits;
  for (const Tensor& batch : split(images, 256)) logits.push_back(model(batch));
  return cat(logits);
}

double accuracy(const Tensor& logits, const Tensor& labels) {
  return mean((argmax(logits, 1) == labels).to(float64)).item();
}

/// Counts each quantized weight at its width, and every other parameter as a float.
double kilobytes(const nn::Module& model) {
  int64_t bits = 0;
  for (const Tensor& parameter : model.parameters()) bits += 32 * parameter.numel();
  if (quant::is_prepared(model)) {
    for (const quant::Quantized& entry : quant::quantized_tensors(model)) {
      const Tensor& weight = entry.weight.master();
      if (weight.defined()) bits -= (32 - entry.target.bits) * weight.numel();
    }
  }
  return static_cast<double>(bits) / 8000;
}

void run(const demo::Options& options) {
  const auto [train_set, held_out] = demo::load_fashion_mnist(options.data, options.validation);
  manual_seed(options.seed);
  nn::Sequential model = zoo::cnn();
  const double float_size = kilobytes(model);

  if (options.weight_bits != quant::unquantized || options.activation_bits != quant::unquantized) {
    const Tensor example = train_set.x.slice(0, {.stop = batch_size});
    quant::prepare(
        model, example,
        {.weight_bits = options.weight_bits, .activation_bits = options.activation_bits});
    fmt::print("{}\n", quant::summary(model));
  }

  const double seconds = train(model, train_set, options.epochs);
  if (!options.save.empty()) nn::save(model, options.save);

  const Tensor logits = predict(model.eval(), held_out.x);
  fmt::print("\naccuracy  {:.2f}% of {} {} images\n", 100 * accuracy(logits, held_out.y),
             held_out.y.numel(), options.validation ? "validation" : "test");
  fmt::print("size      {:.0f} kB of parameters, from {:.0f} kB in float\n", kilobytes(model),
             float_size);
  fmt::print("time      {:.1f} s of training on {} threads\n", seconds, get_num_threads());
}

}  // namespace

int main(int argc, char** argv) try {
  run(demo::parse_options(argc, argv));
} catch (const std::exception& error) {
  std::fprintf(stderr, "stepgrad-demo: %s\n", error.what());
  return 1;
}
