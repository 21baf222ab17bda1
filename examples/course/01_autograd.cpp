// Lesson 1. One neuron's gradient, found in three ways, and then used to fit the neuron to data.

#include <cmath>

#include "course.hpp"

using namespace stepgrad;

Tensor neuron(const Tensor& x, const Tensor& w, const Tensor& b) { return tanh(w * x + b); }

int main(int argc, char** argv) {
  course::seed_from(argc, argv);

  const double x = 2, target = 1;
  const Tensor w = scalar_tensor(0.5).requires_grad_();
  const Tensor b = scalar_tensor(-0.5).requires_grad_();
  const Tensor loss = square(neuron(scalar_tensor(x), w, b) - target);
  loss.backward();

  const double y = std::tanh(w.item() * x + b.item());
  const double by_hand = 2 * (y - target) * (1 - y * y) * x;

  const auto loss_at = [&](double weight) {
    return std::pow(std::tanh(weight * x + b.item()) - target, 2);
  };
  const double h = 1e-4;
  const double by_difference = (loss_at(w.item() + h) - loss_at(w.item() - h)) / (2 * h);

  const double by_autograd = w.grad().item();
  std::printf("dL/dw by the chain rule  %.5f\n", by_hand);
  std::printf("dL/dw by a difference    %.5f\n", by_difference);
  std::printf("dL/dw by backward()      %.5f\n\n", by_autograd);

  // Data from a neuron with w = 2 and b = 1, and some noise.
  const Tensor inputs = linspace(-2, 2, 100);
  const Tensor targets = tanh(2 * inputs + 1) + 0.05 * randn({100});
  quant::Chart chart{.title = "Gradient descent on one neuron", .x = {"x"}, .y = {"y"}};
  chart.series.push_back(course::series("data", inputs, targets, quant::Mark::points));
  for (int step = 0; step <= 400; ++step) {
    const Tensor outputs = neuron(inputs, w, b);
    const Tensor error = mean(square(outputs - targets));
    if (step == 0 || step == 5 || step == 400) {
      std::printf("step %3d  loss %.4f  w %5.2f  b %5.2f\n", step, error.item(), w.item(),
                  b.item());
      chart.series.push_back(course::series("step " + std::to_string(step), inputs, outputs));
    }
    w.set_grad({});
    b.set_grad({});
    error.backward();
    const NoGrad no_grad;
    w.copy_(w - 0.5 * w.grad());
    b.copy_(b - 0.5 * b.grad());
  }
  quant::save_svg(chart, "01_fit.svg");

  return course::conclude(
      {{"The three gradients agree.",
        std::abs(by_autograd - by_hand) < 1e-5 && std::abs(by_difference - by_hand) < 1e-5},
       {"Descent finds the neuron that made the data.",
        std::abs(w.item() - 2) < 0.25 && std::abs(b.item() - 1) < 0.2}});
}
