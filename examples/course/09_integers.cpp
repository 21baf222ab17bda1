// Lesson 9. A trained model, run by hand in integers, and then written out as C.

#include <algorithm>
#include <fstream>

#include "course.hpp"

using namespace stepgrad;
using Integers = std::vector<int64_t>;

/// n / 2^shift, to the nearest integer, with ties to even.
int64_t shift_and_round(int64_t n, int shift) {
  const int64_t below = n >> shift, twice_rest = 2 * (n - (below << shift));
  const int64_t unit = int64_t{1} << shift;
  return below + (twice_rest > unit || (twice_rest == unit && below % 2 != 0));
}

/// One Linear layer, with its ReLU if it has one, from codes to codes.
Integers run_layer(const quant::integer::Program& program, const quant::integer::Layer& layer,
                   const Integers& input) {
  const Integers weight = quant::integer::weight_codes(layer).to_vector<int64_t>();
  const quant::integer::Requantization& r = *layer.requantization();
  const int64_t input_zero = program.values[layer.inputs[0]].zero;
  const int64_t output_zero = program.values[layer.output].zero;
  Integers output(r.multiplier.size());
  for (size_t j = 0; j < output.size(); ++j) {
    int64_t sum = 0;
    for (size_t i = 0; i < input.size(); ++i)
      sum += weight[j * input.size() + i] * (input[i] - input_zero);
    const int64_t code = shift_and_round(sum * r.multiplier[j] + r.offset[j], r.shift[j]);
    output[j] = std::clamp<int64_t>(code + output_zero, r.low[0], r.high[0]);  // One for all j.
  }
  return output;
}

int main(int argc, char** argv) {
  course::seed_from(argc, argv);
  const nn::Batch data = course::spirals(2048), test = course::spirals(4096);
  nn::Sequential model = course::make_mlp();
  quant::prepare(model, data.x,
                 {.weight_bits = 4,
                  .activation_bits = 8,
                  .weight_quantizer = quant::learned,
                  .activation_quantizer = quant::observed});
  course::train(model, data);
  std::printf("accuracy %.1f%%\n", course::accuracy(model, test));

  const quant::IntegerModel integer = quant::convert(model);
  const quant::integer::Program& program = integer.program();

  // Every point that two bytes can name, from (-1, -1) to (1, 1).
  const Tensor index = arange(65536.0);
  const Tensor row = floor(index / 256);
  const Tensor bytes = stack({row, index - 256 * row}, 1).to(uint8);
  const Tensor points = (nn::convert_image_dtype(bytes) - 0.5) / 0.5;

  const Tensor codes = integer.capture({points})[integer.layer("0").inputs[0]];
  Integers scores;
  for (int64_t point = 0; point < codes.size(0); point += 16) {
    Integers values = codes[point].to_vector<int64_t>();
    for (const char* path : {"0", "2", "4"})
      values = run_layer(program, integer.layer(path), values);
    scores.insert(scores.end(), values.begin(), values.end());
  }
  const float output_scale = program.values[integer.layer("4").output].scale;
  const Tensor by_hand = tensor(scores).to(float32).reshape({-1, 3}) * output_scale;
  const Tensor evaluated = model.eval()(points);

  quant::export_c(integer, "spiral", {.inputs = {{quant::CInput::pixels, {0.5}, {0.5}}}});
  std::ofstream file("scores.txt");
  for (const int64_t score : (evaluated / output_scale).to_vector<int64_t>()) file << score << '\n';
  std::printf("wrote spiral.c, spiral.h and scores.txt\n");

  return course::conclude(
      {{"The integer model gives the trained model's bits.", equal(integer(points), evaluated)},
       {"So does the loop written by hand.", equal(by_hand, evaluated[{Slice{.step = 16}}])}});
}
