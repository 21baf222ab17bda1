// Lesson 3. Three ways to learn whole-number weights, of which one works.

#include <cmath>

#include "course.hpp"

using namespace stepgrad;

Tensor round_straight_through(const Tensor& w) { return w + (round(w) - w).detach(); }

enum class Method { true_gradient, rounded_storage, straight_through };

/// The loss, and the first weight, at each step.
struct Run {
  Tensor losses, first_weight;
};

/// Fits y = x w by gradient descent.
Run fit(const Tensor& x, const Tensor& y, Method method) {
  const Tensor w = zeros({x.size(1), 1}).requires_grad_();
  std::vector<double> losses, first_weight;
  for (int step = 0; step < 100; ++step) {
    Tensor used = w;
    if (method == Method::true_gradient) used = round(w);
    if (method == Method::straight_through) used = round_straight_through(w);
    const Tensor loss = nn::mse_loss(matmul(x, used), y);
    losses.push_back(loss.item());
    first_weight.push_back(w[0].item());

    w.set_grad({});
    loss.backward();
    const NoGrad no_grad;
    w.copy_(w - 0.05 * w.grad());
    if (method == Method::rounded_storage) w.copy_(round(w));
  }
  return {tensor(losses), tensor(first_weight)};
}

int main(int argc, char** argv) {
  course::seed_from(argc, argv);

  // The weights that made the data lie anywhere from -7 to 7, so no whole numbers fit exactly.
  const int64_t features = 64;
  const Tensor x = randn({2048, features});
  const Tensor ideal = 14 * rand({features, 1}) - 7;
  ideal[0].fill_(2.3);
  const Tensor y = matmul(x, ideal);

  const Tensor blind = fit(x, y, Method::true_gradient).losses;
  const Tensor forgetful = fit(x, y, Method::rounded_storage).losses;
  const auto [through, master] = fit(x, y, Method::straight_through);

  const double start = through[0].item();
  const auto settled = [](const Tensor& values) { return mean(values.narrow(0, 50, 50)).item(); };
  std::printf("loss at the start               %7.1f\n", start);
  std::printf("with the true gradient          %7.1f\n", settled(blind));
  std::printf("with weights stored rounded     %7.1f\n", settled(forgetful));
  std::printf("with straight-through rounding  %7.1f\n", settled(through));
  std::printf("predicted, 64 / 6               %7.1f\n", features / 6.0);

  const Tensor steps = arange(100);
  quant::save_svg({.title = "Learning 64 whole-number weights",
                   .x = {"step"},
                   .y = {.label = "loss", .log = true},
                   .series = {course::series("true gradient", steps, blind),
                              course::series("weights stored rounded", steps, forgetful),
                              course::series("straight through", steps, through)}},
                  "03_losses.svg");
  quant::save_svg(
      {.title = "A weight that would like to be 2.3",
       .x = {"step"},
       .y = {.label = "value", .guides = {2.3}},
       .series = {course::series("master", steps, master),
                  course::series("rounded", steps, round(master), quant::Mark::points)}},
      "03_one_weight.svg");

  return course::conclude(
      {{"The true gradient moves nothing.", all(blind == start).item<bool>()},
       {"Rounded storage loses the small steps.", settled(forgetful) > start / 2},
       {"Straight-through rounding gets down to the grid's noise.",
        settled(through) < 1.5 * features / 6},
       {"A rounded weight is right on average.", std::abs(settled(round(master)) - 2.3) < 0.1}});
}
