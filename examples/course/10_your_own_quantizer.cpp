// Lesson 10. A ternary quantizer of your own, which trains, saves and converts like the library's.

#include <cmath>

#include "course.hpp"

using namespace stepgrad;

/// Weights of -s, 0 or s, with s such that a third of them are 0.
struct Thirds : quant::Quantizer {
  Thirds() : Quantizer({.scheme = quant::Scheme::symmetric, .quant_min = -1, .quant_max = 1}) {}

  nn::Buffer scale = register_buffer("scale", zeros({}));

  void adapt(const Tensor& w) override {
    const Tensor sizes = sort(abs(w).flatten()).values;
    scale.set(2 * sizes[w.numel() / 3]);
  }

  quant::Grid grid() const override {
    require_data(scale->item() > 0);
    return {scale, zeros({}), spec().range()};
  }

  Tensor apply(const Tensor& w) override {
    const double s = scale->item();
    return quant::fake_quantize(straight_through(w, clamp(w, -s, s)), grid());
  }
};

nn::Child<quant::Quantizer> thirds(const quant::Target& /*target*/) { return Thirds(); }

void make_ternary(nn::Module& model, const Tensor& example, const quant::QuantizerFactory& recipe) {
  quant::prepare(
      model, example,
      {.weight_bits = 2,
       .activation_bits = 8,
       .weight_quantizer = recipe,
       .activation_quantizer = quant::observed,
       .overrides = {{.pattern = "[04]", .weight_bits = 8, .weight_quantizer = quant::observed}}});
}

/// Prints how the middle layer's shipped codes are spread, and returns their entropy in bits.
double describe(const char* name, nn::Module& model, const nn::Batch& test) {
  const Tensor codes = quant::integer::weight_codes(quant::convert(model).layer("2"));
  double entropy = 0;
  std::printf("%-9s", name);
  for (const int code : {-1, 0, 1}) {
    const double share = mean((codes == code).to(float32)).item();
    if (share > 0) entropy -= share * std::log2(share);
    std::printf("  %3.0f%%", 100 * share);
  }
  std::printf("  %7.2f  %7.1f%%\n", entropy, course::accuracy(model, test));
  return entropy;
}

int main(int argc, char** argv) {
  course::seed_from(argc, argv);
  const nn::Batch data = course::spirals(2048), test = course::spirals(4096);
  nn::Sequential ours = course::make_mlp();
  course::train(ours, data);
  nn::Sequential theirs = nn::clone(ours);

  make_ternary(ours, data.x, thirds);
  make_ternary(theirs, data.x, quant::observed);
  course::train(ours, data);
  course::train(theirs, data);
  std::printf("recipe       -s     0     s  entropy  accuracy\n");
  const double their_entropy = describe("observed", theirs, test);
  const double our_entropy = describe("thirds", ours, test);

  nn::Sequential restored = course::make_mlp();
  make_ternary(restored, data.x, thirds);
  nn::load_state_dict(restored, nn::state_dict(ours));
  const Tensor scores = ours.eval()(test.x);

  const Tensor probe = tensor({-9.0, -0.1, 0.1, 0.2, 0.3, 9.0}).requires_grad_();
  sum(Thirds()(probe)).backward();

  return course::conclude(
      {{"Its codes carry nearly log2(3) bits, and more than those of `observed`.",
        our_entropy > 1.5 && our_entropy > their_entropy + 0.2},
       {"Even clipped weights get a gradient.", equal(probe.grad(), ones({6}))},
       {"The model learns the task.", course::accuracy(ours, test) > 95},
       {"Its state restores it exactly.", equal(restored.eval()(test.x), scores)},
       {"Its integer model gives the same bits.", equal(quant::convert(ours)(test.x), scores)}});
}
