// Lesson 4. Quantization-aware training of an unchanged model, by hand.

#include <set>

#include "course.hpp"

using namespace stepgrad;

/// Puts x on the grid `scale * {low, ..., high}`. Only the rounding is passed straight through.
Tensor to_grid(const Tensor& x, double scale, double low, double high) {
  const Tensor clipped = clamp(x, low * scale, high * scale);
  return straight_through(clipped, round(clipped / scale) * scale);
}

void quantize_weight(nn::Call& call) {
  const Tensor weight = call.parameter("weight");
  call.substitute("weight", to_grid(weight, max(abs(weight)).item() / 3, -3, 3));
}

void quantize_output(nn::Call& call) { call.output = to_grid(call.output, 0.5, 0, 7); }

size_t distinct_values(const Tensor& x) {
  const std::vector<float> values = x.to_vector();
  return std::set(values.begin(), values.end()).size();
}

int main(int argc, char** argv) {
  course::seed_from(argc, argv);
  const nn::Batch data = course::spirals(2048), test = course::spirals(4096);

  nn::Sequential model = course::make_mlp();
  course::train(model, data);
  const double in_float = course::accuracy(model, test);

  for (const auto& layer : model) {
    if (layer.as<nn::Linear>()) layer->register_forward_pre_hook(quantize_weight);
    if (layer.as<nn::ReLU>()) layer->register_forward_hook(quantize_output);
  }
  const double hooked = course::accuracy(model, test);
  course::train(model, data);
  const double trained = course::accuracy(model, test);

  std::printf("in float                  %5.1f%%\n", in_float);
  std::printf("with the hooks            %5.1f%%\n", hooked);
  std::printf("after training with them  %5.1f%%\n", trained);

  // A third hook only looks: what does the middle layer really multiply?
  Tensor used_weight, used_input;
  model[2]->register_forward_hook([&](nn::Call& call) {
    used_weight = call.parameter("weight");
    used_input = call.inputs[0];
  });
  model(test.x);
  const Tensor master = model[2].as<nn::Linear>()->weight;

  const Tensor order = argsort(master.flatten()), rank = arange(master.numel());
  const auto sorted = [&](const Tensor& x) { return index_select(x.flatten(), 0, order); };
  quant::save_svg({.title = "The middle layer's weights, in order of size",
                   .x = {"rank"},
                   .y = {"weight"},
                   .series = {course::series("master", rank, sorted(master)),
                              course::series("used by the layer", rank, sorted(used_weight))}},
                  "04_weights.svg");
  course::draw_spirals(course::spirals(600), "04_spirals.svg");

  return course::conclude({{"The layer sees at most 7 weights and 8 inputs.",
                            distinct_values(used_weight) <= 7 && distinct_values(used_input) <= 8},
                           {"The master weights are still floats.", distinct_values(master) > 1000},
                           {"Training wins back most of what rounding lost.",
                            in_float - trained < (in_float - hooked) / 4}});
}
