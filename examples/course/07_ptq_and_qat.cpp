// Lesson 7. One float model at five widths: quantized after training, and then trained again.

#include "course.hpp"

using namespace stepgrad;

int main(int argc, char** argv) {
  course::seed_from(argc, argv);
  const nn::Batch data = course::spirals(2048), test = course::spirals(4096);

  nn::Sequential original = course::make_mlp();
  course::train(original, data);
  const double in_float = course::accuracy(original, test);
  std::printf("float %6.1f%%\n\nbits     PTQ     QAT\n", in_float);

  const std::vector<int> widths{8, 6, 4, 3, 2};
  std::vector<double> ptq, qat;
  for (const int bits : widths) {
    nn::Sequential model = nn::clone(original);
    quant::prepare(model, data.x,
                   {.weight_bits = bits,
                    .activation_bits = bits,
                    .input_bits = 8,
                    .weight_quantizer = quant::learned,
                    .activation_quantizer = quant::learned});
    quant::calibrate(model, data.x);
    ptq.push_back(course::accuracy(model, test));
    course::train(model, data);
    qat.push_back(course::accuracy(model, test));
    std::printf("%4d  %5.1f%%  %5.1f%%\n", bits, ptq.back(), qat.back());
  }

  const quant::Mark mark = quant::Mark::line_and_points;
  quant::save_svg({.title = "Test accuracy on the spirals",
                   .x = {"bits of weights and activations"},
                   .y = {"accuracy, %"},
                   .series = {{"QAT", {widths.begin(), widths.end()}, qat, mark},
                              {"PTQ", {widths.begin(), widths.end()}, ptq, mark}}},
                  "07_accuracy.svg");

  return course::conclude(
      {{"At 8 bits, calibration is enough.", ptq[0] > in_float - 1},
       {"At 3 bits, it loses 5 points or more.", ptq[3] < in_float - 5},
       {"At 3 bits, QAT comes within 2 points of float.", qat[3] > in_float - 2},
       {"At 2 bits, QAT is 20 points ahead or more.", qat[4] > ptq[4] + 20}});
}
