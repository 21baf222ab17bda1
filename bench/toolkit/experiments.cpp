#include "experiments.hpp"

#include <fmt/format.h>

#include <stepgrad/quant.hpp>

#include "../measure.hpp"
#include "demo/fashion_mnist.hpp"
#include "zoo/models.hpp"

namespace bench {

using namespace stepgrad;

namespace {

double accuracy(nn::Module& model, const nn::Batch& data) {
  const NoGrad no_grad;
  double correct = 0;
  for (const auto& [x, y] : nn::DataLoader(data.x, data.y, {.batch_size = 250}))
    correct += sum(argmax(model.eval()(x), 1) == y).item();
  return 100 * correct / static_cast<double>(data.x.size(0));
}

/// Each column of the weight takes back the factor of its input channel, as training would.
void undo_spread(const nn::Child<nn::Module>& layer, const Tensor& spread) {
  layer->parameters()[0].detach() /= spread;
}

void compare_equalization(const char* name, nn::Sequential& model, const Tensor& spread,
                          const Shape& shape) {
  const NoGrad no_grad;
  const Tensor calibration = randn(shape) * spread;
  const Tensor x = randn(shape) * spread;
  const Tensor exact = model.eval()(x);
  const auto error = [&] {
    auto quantized = nn::clone(model);
    quant::prepare(quantized, calibration);
    quant::calibrate(quantized, calibration);
    return 100 * (norm(quantized(x) - exact) / norm(exact)).item();
  };
  const double before = error();
  quant::equalize(model, calibration);
  const double after = error();
  fmt::print("{:28} {:6.2f}% before, {:5.2f}% after: {:.1f}x less\n", name, before, after,
             before / after);
}

}  // namespace

void print_speeds(const ToolkitOptions& options) {
  constexpr int64_t count = 1'000'000;
  std::string fields;
  const auto time = [&](const std::string& job, FunctionRef<void()> body) {
    fields += fmt::format("{}\"{}\": {:.5f}", fields.empty() ? "" : ", ", job,
                          time_calls(options.seconds, body).median_seconds * 1e3);
  };
  for (const int bits : {2, 4, 8, 12}) {
    const Tensor values = randint(0, 1 << bits, {count}, bits <= 8 ? uint8 : int16);
    const Tensor packed = quant::pack(values, bits);
    time(fmt::format("pack {} bits", bits), [&] { quant::pack(values, bits); });
    time(fmt::format("unpack {} bits", bits), [&] { quant::unpack(packed, count); });
  }
  const Tensor x = randn({count}).requires_grad_();
  quant::FakeQuantize quantizer;
  time("fake quantize to codes", [&] { quantizer(x); });
  time("fake quantize to floats", [&] { quantizer(x).raw_data(); });
  fmt::print("{{{}}}\n", fields);
}

void compare_roundings(const ToolkitOptions& options) {
  auto model = zoo::cnn();
  nn::load(model, options.weights);
  const demo::Dataset data = demo::load_fashion_mnist(options.data, options.validation);
  const std::vector<Tensor> batches = split(data.train.x.narrow(0, 0, 2048), 64);
  const double exact = accuracy(model, data.held_out);
  quant::prepare(model, batches[0], {.weight_bits = options.bits});
  quant::calibrate(model, batches);
  const double nearest = accuracy(model, data.held_out);
  for (const auto& layer :
       quant::adaround(model, batches,
                       {.steps = options.steps, .lr = options.lr, .penalty = options.penalty})) {
    fmt::print("{:10} squared error {:.4g} to {:.4g}\n", layer.weight, layer.nearest_error,
               layer.error);
  }
  const double learned = accuracy(model, data.held_out);
  fmt::print("float {:.2f}%, nearest {:.2f}%, AdaRound {:.2f}%\n", exact, nearest, learned);
  if (exact > nearest)
    fmt::print("won back {:.0f}% of the loss\n", 100 * (learned - nearest) / (exact - nearest));
}

void compare_equalization() {
  const Tensor spread = pow(10, linspace(-1, 1, 32));  // Channels differ up to a hundredfold.
  auto mlp = nn::sequential(nn::Linear(32, 64), nn::ReLU(), nn::Linear(64, 10));
  undo_spread(mlp[0], spread);
  compare_equalization("MLP, input features", mlp, spread, {1024, 32});

  auto cnn = nn::sequential(nn::Conv2d(1, 32, 3), nn::BatchNorm2d(32), nn::ReLU(), nn::MaxPool2d(2),
                            nn::Conv2d(32, 10, 3));
  cnn[1]->parameters()[0].detach() *= spread;
  undo_spread(cnn[4], spread.reshape({32, 1, 1}));
  compare_equalization("CNN, hidden channels", cnn, ones({}), {256, 1, 16, 16});
}

}  // namespace bench
