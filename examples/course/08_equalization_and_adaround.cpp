// Lesson 8. Two repairs for post-training quantization, which need inputs but no labels.

#include "course.hpp"

using namespace stepgrad;

quant::PrepareOptions observed_grids(int weight_bits) {
  return {.weight_bits = weight_bits,
          .activation_bits = 8,
          .weight_quantizer = quant::observed,
          .activation_quantizer = quant::observed};
}

double calibrated_accuracy(const nn::Sequential& original, int weight_bits, const Tensor& inputs,
                           const nn::Batch& test) {
  nn::Sequential model = nn::clone(original);
  quant::prepare(model, inputs, observed_grids(weight_bits));
  quant::calibrate(model, inputs);
  return course::accuracy(model, test);
}

int main(int argc, char** argv) {
  course::seed_from(argc, argv);
  const nn::Batch data = course::spirals(2048), test = course::spirals(4096);
  nn::Sequential original = course::make_mlp();
  course::train(original, data);
  const double in_float = course::accuracy(original, test);
  std::printf("float                            %5.1f%%\n\n", in_float);

  // The same model, for points whose first coordinate is in metres and whose second in millimetres.
  const Tensor units = tensor({1.0, 1000.0});
  const Tensor inputs = data.x * units;
  const nn::Batch mixed_test{test.x * units, test.y};
  nn::Sequential model = nn::clone(original);
  const Tensor weight = model[0].as<nn::Linear>()->weight->detach();
  weight.copy_(weight / units);

  const double unequal = calibrated_accuracy(model, 8, inputs, mixed_test);
  quant::equalize(model, inputs);
  const double equalized = calibrated_accuracy(model, 8, inputs, mixed_test);
  const bool same_function = allclose(model(mixed_test.x), original(test.x), 1e-3, 1e-3);
  std::printf("8 bits, mixed units              %5.1f%%\n", unequal);
  std::printf("8 bits, equalized                %5.1f%%\n\n", equalized);

  const double nearest = calibrated_accuracy(original, 3, data.x, test);
  quant::prepare(original, data.x, observed_grids(3));
  const auto layers = quant::adaround(original, split(data.x, 256));
  const double adaptive = course::accuracy(original, test);
  std::printf("3-bit weights, nearest rounding  %5.1f%%\n", nearest);
  std::printf("3-bit weights, AdaRound          %5.1f%%\n\n", adaptive);
  for (const quant::AdaRoundResult& layer : layers) {
    std::printf("%s: AdaRound leaves %3.0f%% of the squared error\n", layer.weight.c_str(),
                100 * layer.error / layer.nearest_error);
  }

  return course::conclude({{"Equalization keeps the float function.", same_function},
                           {"It takes a ruined 8-bit model back to float accuracy.",
                            unequal < 60 && equalized > in_float - 1},
                           {"AdaRound wins back over half of what nearest rounding loses.",
                            in_float - adaptive < (in_float - nearest) / 2}});
}
