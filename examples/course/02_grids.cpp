// Lesson 2. A grid turns real numbers into small integers. What does that cost?

#include <cmath>

#include "course.hpp"

using namespace stepgrad;

quant::Grid grid_between(double low, double high, int bits) {
  const quant::CodeRange codes = quant::CodeRange::unsigned_bits(bits);
  const double scale = (high - low) / codes.max;
  return {scalar_tensor(scale), scalar_tensor(std::round(-low / scale)), codes};
}

int main(int argc, char** argv) {
  course::seed_from(argc, argv);

  const quant::Grid grid = grid_between(-1, 2.5, 3);
  std::printf("scale %.2f, zero point %.0f\n\n", grid.scale.item(), grid.zero_point.item());
  std::printf("    x  code   back\n");
  for (const double x : {-1.6, -0.3, 0.0, 0.2, 1.3, 4.0}) {
    const Tensor code = quant::quantize(tensor({x}), grid);
    std::printf("%5.1f  %4d  %5.1f\n", x, code.item<int>(), quant::dequantize(code, grid).item());
  }

  const Tensor line = linspace(-2, 3.5, 551);
  const Tensor stairs = quant::fake_quantize(line, grid);
  quant::save_svg({.title = "A grid of 3 bits from -1 to 2.5",
                   .x = {"x"},
                   .y = {"value"},
                   .series = {course::series("x", line, line, quant::Mark::dashed_line),
                              course::series("x on the grid", line, stairs),
                              course::series("error", line, stairs - line)}},
                  "02_staircase.svg");

  std::printf("\nbits  rms error  s / sqrt(12)\n");
  const Tensor values = 3 * rand({100000});
  bool law_holds = true;
  for (int bits = 2; bits <= 8; ++bits) {
    const quant::Grid fitted = grid_between(0, 3, bits);
    const Tensor rounded = quant::fake_quantize(values, fitted);
    const double measured = std::sqrt(course::mean_squared_error(rounded, values));
    const double predicted = fitted.scale.item() / std::sqrt(12);
    std::printf("%4d  %9.5f  %12.5f\n", bits, measured, predicted);
    law_holds &= std::abs(measured / predicted - 1) < 0.02;
  }

  // Two rows of weights, one 20 times the size of the other.
  const Tensor weight = (2 * rand({2, 1000}) - 1) * tensor({1.0, 0.05}).unsqueeze(1);
  const auto small_row_error = [&](std::optional<int64_t> axis) {
    const quant::GridSpec spec{
        .scheme = quant::Scheme::symmetric, .quant_min = -7, .quant_max = 7, .axis = axis};
    const Tensor rounded = quant::fake_quantize(weight, quant::grid_for_tensor(spec, weight));
    return 100 * (norm(rounded[1] - weight[1]) / norm(weight[1])).item();
  };
  const double shared = small_row_error(std::nullopt), own = small_row_error(0);
  std::printf("\nerror of the small row: %.1f%% on a shared scale, %.1f%% on its own\n", shared,
              own);

  return course::conclude({{"Rounding adds noise of s / sqrt(12).", law_holds},
                           {"A scale for each row saves the small one.", own < shared / 10}});
}
