// Lesson 5. Where should a grid end? Four observers choose, and theory checks them.

#include <cmath>

#include "course.hpp"

using namespace stepgrad;

/// Like a ReLU's output: never negative, mostly small, now and then large. Its density is e^-x.
Tensor activations(int64_t count) { return -log(1 - rand({count})); }

int main(int argc, char** argv) {
  course::seed_from(argc, argv);
  const quant::GridSpec three_bits{.quant_max = 7};

  const Tensor ends = linspace(2, 14, 241);
  const Tensor rounding = square(ends / 7) / 12;
  const Tensor clipping = 2 * exp(-ends);
  const Tensor total = rounding + clipping;
  const double best_end = ends[argmin(total).item<int64_t>()].item(), least = min(total).item();

  const Tensor batches = activations(100000).reshape({10, 10000});
  const Tensor unseen = activations(1000000);
  quant::Series measured{.name = "measured", .mark = quant::Mark::points};
  std::printf("observer         grid ends at  squared error\n");
  const auto judge = [&](const char* name, quant::Observer&& observer) {
    for (int64_t i = 0; i < batches.size(0); ++i) observer.observe(batches[i]);
    const quant::Grid grid = observer.calculate_qparams();
    const double end = 7 * grid.scale.item();
    const double error = course::mean_squared_error(quant::fake_quantize(unseen, grid), unseen);
    std::printf("%-15s  %12.1f  %13.3f\n", name, end, error);
    measured.x.push_back(end);
    measured.y.push_back(error);
    measured.labels.emplace_back(name);
    return error;
  };
  const double min_max = judge("min-max", quant::MinMaxObserver(three_bits));
  judge("moving average", quant::MovingAverageMinMaxObserver(three_bits));
  judge("percentile 99.9", quant::PercentileObserver(three_bits, 99.9));
  const double searched = judge("least squares", quant::MseObserver(three_bits));
  std::printf("%-15s  %12.1f  %13.3f\n", "theory's best", best_end, least);

  quant::save_svg({.title = "The two errors of a 3-bit grid",
                   .x = {"where the grid ends"},
                   .y = {"mean squared error"},
                   .series = {course::series("rounding", ends, rounding, quant::Mark::dashed_line),
                              course::series("clipping", ends, clipping, quant::Mark::dashed_line),
                              course::series("their sum", ends, total), measured}},
                  "05_errors.svg");

  return course::conclude(
      {{"Covering every value more than doubles the error.", min_max > 2 * searched},
       {"The search finds the error that theory predicts.", std::abs(searched / least - 1) < 0.1}});
}
