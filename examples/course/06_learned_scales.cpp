// Lesson 6. The scale as a parameter: its gradient finds the grid that suits the loss.

#include <cmath>

#include "course.hpp"

using namespace stepgrad;

using Reader = Tensor (*)(const Tensor&);

/// How far the next layer's result moves when its input is put on a 3-bit grid.
Tensor loss_of(const Tensor& x, const Tensor& scale, Reader next_layer) {
  const Tensor rounded = quant::fake_quantize(x, scale, zeros({1}), 0, 7);
  return nn::mse_loss(next_layer(rounded), next_layer(x));
}

/// Returns the scale at each step.
Tensor learn_scale(const Tensor& x, double start, Reader next_layer) {
  const Tensor log_scale = tensor({std::log(start)}).requires_grad_();
  nn::Adam optimizer({log_scale}, {.lr = 0.05, .betas = {0.5, 0.9}});
  std::vector<Tensor> path;
  for (int step = 0; step < 100; ++step) {
    const Tensor scale = exp(log_scale);
    path.push_back(scale.detach());
    optimizer.zero_grad();
    loss_of(x, scale, next_layer).backward();
    optimizer.step();
  }
  return cat(path);
}

int main(int argc, char** argv) {
  course::seed_from(argc, argv);

  std::printf("with s = 0.5:    x  dq/ds\n");
  bool formula_holds = true;
  for (const double x : {0.1, 0.4, 3.4, 5.0}) {
    const Tensor scale = tensor({0.5}).requires_grad_();
    quant::fake_quantize(tensor({x}), scale, zeros({1}), 0, 7).backward();
    const double u = x / 0.5, formula = std::round(u) <= 7 ? std::round(u) - u : 7;
    std::printf("%18.1f  %5.2f\n", x, scale.grad().item());
    formula_holds &= std::abs(scale.grad().item() - formula) < 1e-5;
  }

  const Tensor x = -log(1 - rand({20000}));  // The activations of lesson 5.
  quant::MseObserver observer({.quant_max = 7});
  observer.observe(x);
  const Tensor observed = observer.calculate_qparams().scale;

  const Reader plain = [](const Tensor& value) { return value; };
  const Reader saturating = [](const Tensor& value) { return tanh(value); };
  const Tensor from_below = learn_scale(x, 0.05, plain);
  const Tensor from_above = learn_scale(x, 3, plain);
  const Tensor for_tanh = learn_scale(x, observed.item(), saturating);

  std::printf("\n                      scale  error in x  error in tanh(x)\n");
  const auto show = [&](const char* name, const Tensor& scale) {
    std::printf("%-20s  %5.2f  %10.3f  %16.4f\n", name, scale.item(),
                loss_of(x, scale, plain).item(), loss_of(x, scale, saturating).item());
  };
  show("observed", observed);
  show("learned from 0.05", from_below[-1]);
  show("learned from 3", from_above[-1]);
  show("learned for tanh(x)", for_tanh[-1]);

  const Tensor steps = arange(from_below.numel());
  quant::save_svg({.title = "Three scales as they are learned",
                   .x = {"step"},
                   .y = {.label = "scale", .log = true},
                   .series = {course::series("from 3", steps, from_above),
                              course::series("from 0.05", steps, from_below),
                              course::series("for tanh(x)", steps, for_tanh)}},
                  "06_scales.svg");

  const auto near_observed = [&](const Tensor& path) {
    return std::abs(path[-1].item() / observed.item() - 1) < 0.15;
  };
  return course::conclude({{"The library's gradient is the one derived.", formula_holds},
                           {"From either side, learning finds the observer's scale.",
                            near_observed(from_below) && near_observed(from_above)},
                           {"For another loss it finds a scale with a third of the error, or less.",
                            loss_of(x, for_tanh[-1], saturating).item() <
                                loss_of(x, observed, saturating).item() / 3}});
}
