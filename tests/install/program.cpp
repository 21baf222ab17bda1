// A user's program: trains at 4 bits, and fails unless the shipped model is the one that learned.
#include <iostream>
#include <stepgrad/quant.hpp>

using namespace stepgrad;

int main() try {
  manual_seed(0);
  const Tensor x = randn({512, 4});
  const Tensor y = (x.sum({1}) > 0).to(int64);
  auto model = nn::sequential(nn::Linear(4, 16), nn::ReLU(), nn::Linear(16, 2));
  quant::prepare(model, x, {.weight_bits = 4, .activation_bits = 4});
  nn::Adam optimizer(model.parameters(), {.lr = 0.02});
  for (int step = 0; step < 150; ++step) {
    optimizer.zero_grad();
    nn::cross_entropy(model(x), y).backward();
    optimizer.step();
  }

  quant::convert(model).save("model.safetensors");
  const Tensor scores = quant::IntegerModel::load("model.safetensors")(x);
  const double accuracy = mean((argmax(scores, 1) == y).to(float64)).item();
  const bool same = equal(scores, model.eval()(x));
  std::cout << "accuracy " << accuracy << (same ? ", same bits\n" : ", different bits\n");
  return same && accuracy > 0.95 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
