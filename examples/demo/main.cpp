// Trains a small CNN on Fashion-MNIST with 4-bit weights and activations, and ships it as integers.
#include <fmt/format.h>

#include <filesystem>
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

double float_kilobytes(const nn::Module& model) {
  int64_t bytes = 0;
  for (const Tensor& parameter : model.parameters()) bytes += parameter.nbytes();
  return static_cast<double>(bytes) / 1000;
}

/// Converts and saves the model, and checks that the file answers as evaluation did.
void ship(nn::Module& model, const nn::Batch& data, const Tensor& evaluated,
          const demo::Options& options) {
  const bool all_integer = options.weight_bits <= 8 && options.activation_bits <= 8;
  quant::convert(model, {.allow_float = !all_integer}).save(options.output);
  const auto shipped = quant::IntegerModel::load(options.output);
  const Tensor logits = predict(shipped, data.x);
  const auto equal = sum(logits == evaluated).item<int64_t>();
  fmt::print("\nconverted {}, {}\n", options.output,
             all_integer ? "all integer" : "with float parts");
  fmt::print("size      {:.1f} kB on disk\n",
             static_cast<double>(std::filesystem::file_size(options.output)) / 1000);
  fmt::print("accuracy  {:.2f}% from that file\n", 100 * accuracy(logits, data.y));
  fmt::print("logits    {} of {} equal to evaluation's, bit for bit\n", equal, logits.numel());
  if (equal != logits.numel()) throw Error("the converted model differs from the evaluated one");
}

void run(const demo::Options& options) {
  const auto [train_set, held_out] = demo::load_fashion_mnist(options.data, options.validation);
  manual_seed(options.seed);
  nn::Sequential model = zoo::cnn();
  const double float_size = float_kilobytes(model);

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
  fmt::print("size      {:.0f} kB of parameters in float\n", float_size);
  fmt::print("time      {:.1f} s of training on {} threads\n", seconds, get_num_threads());
  if (quant::is_prepared(model)) ship(model, held_out, logits, options);
}

}  // namespace

int main(int argc, char** argv) try {
  run(demo::parse_options(argc, argv));
} catch (const std::exception& error) {
  std::fprintf(stderr, "stepgrad-demo: %s\n", error.what());
  return 1;
}
