// The recipes. Each was chosen with --validation.
#include "accuracy/figures.hpp"

#include <fmt/format.h>

#include "accuracy/models.hpp"
#include "zoo/models.hpp"

namespace accuracy {

using namespace stepgrad;

namespace {

nn::Sequential cnn() { return zoo::cnn(); }

/// Only the widths are given: these figures are of the library's defaults.
Figure fashion(int bits) {
  return {fmt::format("fashion-w{0}a{0}", bits),
          Images::fashion_mnist,
          {cnn, quant::PrepareOptions{.weight_bits = bits, .activation_bits = bits}}};
}

/// 1 bit is {-1, 1} and 2 bits are {-1, 0, 1}, with no scales.
quant::PrepareOptions signs(int weight_bits, int activation_bits, int input_bits) {
  const auto recipe = [](int bits) {
    const quant::SignOptions unscaled{.scaling = quant::Scaling::none};
    return bits == 1 ? quant::binary(unscaled) : quant::ternary(unscaled);
  };
  return {.weight_bits = weight_bits,
          .activation_bits = activation_bits,
          .input_bits = input_bits,
          .weight_quantizer = recipe(weight_bits),
          .activation_quantizer = recipe(activation_bits)};
}

Figure tfc(int weight_bits, int activation_bits) {
  return {fmt::format("tfc-w{}a{}", weight_bits, activation_bits),
          Images::mnist,
          {.model = [] { return sign_perceptron(64); },
           .quantization = signs(weight_bits, activation_bits, activation_bits),
           .epochs = weight_bits == 1 ? 10 : 30,
           .batch_size = 128,
           .lr = 0.03,
           .shift = weight_bits == 1 ? 0 : 1,
           .signed_pixels = true,
           .reestimate = true}};
}

Figure sfc(int weight_bits, int activation_bits) {
  return {fmt::format("sfc-w{}a{}", weight_bits, activation_bits),
          Images::mnist,
          {.model = [] { return sign_perceptron(256); },
           .quantization = signs(weight_bits, activation_bits, activation_bits),
           .epochs = weight_bits == 1 ? 60 : 100,
           .batch_size = 200,
           .lr = 0.03,
           .shift = 1,
           .signed_pixels = true,
           .reestimate = true}};
}

}  // namespace

const std::vector<Figure>& figures() {
  static const std::vector<Figure> all{
      {"fashion-float", Images::fashion_mnist, {cnn}},
      fashion(8),
      fashion(4),
      fashion(2),
      tfc(1, 1),
      tfc(1, 2),
      tfc(2, 2),
      sfc(1, 1),
      sfc(1, 2),
      sfc(2, 2),
      {"binary-cnn",
       Images::mnist,
       {.model = sign_cnn,
        .quantization = signs(1, 1, 8),
        .epochs = 6,
        .lr = 0.02,
        .signed_pixels = true,
        .reestimate = true}},
      {"tiny-c",
       Images::mnist,
       {.model = tiny_cnn,
        .quantization = quant::PrepareOptions{.weight_bits = 3},
        .epochs = 10,
        .lr = 0.01,
        .shift = 1},
       Outcome::c_files},
      {"methods",
       Images::fashion_mnist,
       {.model = small_perceptron, .epochs = 3, .batch_size = 128, .lr = 5e-3, .reestimate = true},
       Outcome::plot},
      {"research", Images::fashion_mnist, {.epochs = 3}, Outcome::research_table}};
  return all;
}

}  // namespace accuracy
