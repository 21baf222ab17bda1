#include <cmath>
#include <stepgrad/quant.hpp>

#include "support/fixture.hpp"
#include "support/scratch.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::InputEqualizationObserver;
using quant::WeightEqualizationObserver;

namespace {

/// Checks that the function is kept, and says where each scale went: "1>0 3>hook ".
std::string equalized(nn::Module& model, const Tensor& x) {
  const Tensor before = model.eval()(x);
  std::string places;
  for (const quant::Equalized& layer : quant::equalize(model, x))
    places += layer.path + ">" + layer.folded_into.value_or("hook") + " ";
  check_close(model(x), before, 1e-4, 1e-4);
  return places;
}

}  // namespace

TEST_CASE("the equalization scale and the scaled grids agree with PyTorch's observers") {
  const Fixture fixture("toolkit");
  InputEqualizationObserver input;
  WeightEqualizationObserver weight;
  for (const Tensor& part : split(fixture["tensor/x"], 2)) CHECK(input(part).id() == part.id());
  weight(fixture["equalization/weight"]);
  CHECK_THROWS_WITH(input.calculate_qparams(), mentions("set_equalization_scale"));
  CHECK_THROWS_WITH(weight.calculate_qparams(), mentions("set_equalization_scale"));
  const Tensor scale = calculate_equalization_scale(input, weight);
  check_close(scale, fixture["equalization/scale"]);
  input.set_equalization_scale(scale);
  weight.set_equalization_scale(scale);
  const quant::Grid grid = input.calculate_qparams();
  check_close(cat({grid.scale, grid.zero_point}), fixture["equalization/input_grid"]);
  check_close(weight.calculate_qparams().scale, fixture["equalization/weight_scales"]);
}

TEST_CASE("equalization observers give flat channels a scale of 1, and check their input") {
  InputEqualizationObserver input({},
                                  {.output_observer = quant::MinMaxObserver({.quant_max = 15})});
  WeightEqualizationObserver weight;
  input(tensor({0.0, 5.0, 0.0, 1.0, 5.0, 4.0}).reshape({2, 3}));
  weight(tensor({2.0, 0.0, 0.0, 2.0, 1.0, 1.0}).reshape({2, 3}));
  check_equal(calculate_equalization_scale(input, weight), tensor({1.0, 1.0, 0.5}));
  input.set_equalization_scale(tensor({1.0, 3.0, 1.0}));
  CHECK(input.calculate_qparams().scale.item() == 1);
  CHECK_THROWS_WITH(input(ones({3})), mentions("2 to 5"));
  CHECK_THROWS_WITH(input(ones({2, 4})), mentions("channels"));
  CHECK_THROWS_WITH(input.set_equalization_scale(zeros({3})), mentions("positive"));
  CHECK_THROWS_WITH(InputEqualizationObserver({.axis = 1}), mentions("per tensor"));
}

TEST_CASE("a Linear's channels are its input's last axis, even when T = C") {
  nn::Linear layer(3, 2);
  layer.weight->detach().copy_(tensor({0.0, 1.0}).unsqueeze(1));
  const Tensor x = linspace(0, 1, 6).reshape({2, 3, 1}) * tensor({1.0, 4.0, 16.0});
  check_close(quant::equalize(layer, x)[0].scale, tensor({1.0, 0.5, 0.25}));
}

TEST_CASE("scales fold through rectifiers and pooling into every kind of layer") {
  manual_seed(0);
  auto cnn = nn::sequential(nn::Conv2d(1, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
                            nn::Conv2d(4, 6, 2, {.groups = 2}), nn::LeakyReLU(),
                            nn::ConvTranspose2d(6, 4, 2), nn::Conv2d(4, 4, 2, {.groups = 4}),
                            nn::GroupNorm(2, 4), nn::AdaptiveAvgPool2d(1), nn::Flatten(),
                            nn::Linear(4, 5), nn::LayerNorm(5), nn::Dropout(), nn::Linear(5, 2));
  CHECK(equalized(cnn, randn({8, 1, 10, 10})) == "4>1 6>4 7>6 11>8 14>12 ");
}

TEST_CASE("where a scale cannot fold, a hook applies it, and it is saved and cloned") {
  const auto make = [] {
    return nn::sequential(nn::Conv1d(2, 4, 2), nn::ReLU6(), nn::Conv1d(4, 4, 2), nn::Linear(4, 3),
                          nn::Flatten(), nn::Linear(12, 2));
  };
  auto model = make();
  const Tensor x = randn({8, 2, 6}) * 10;
  CHECK(equalized(model, x) == "0>hook 2>hook 3>hook 5>hook ");
  CHECK(equalized(model, x) == "0>hook 2>hook 3>hook 5>hook ");
  check_equal(nn::clone(model)(x), model(x));
  auto fresh = make();
  CHECK_THROWS_WITH(nn::load_state_dict(fresh, nn::state_dict(model)), mentions("input_scale"));
  quant::equalize(fresh, zeros({1, 2, 6}));
  nn::load_state_dict(fresh, nn::state_dict(model));
  check_equal(fresh(x), model(x));
  CHECK(quant::equalize(fresh, x, {.fold_only = true}).empty());

  quant::prepare(model, x);
  quant::calibrate(model, x);
  check_equal(quant::convert(model)(x), model(x));
}

TEST_CASE("values and weights that are shared are left alone") {
  struct Model : nn::Module {
    nn::Child<nn::Linear> a = register_module("a", nn::Linear(4, 4));
    nn::Child<nn::Linear> b = register_module("b", nn::Linear(4, 4));
    nn::Child<nn::Linear> tied = register_module("tied", nn::Linear(4, 4));
    nn::Child<nn::Linear> twice = register_module("twice", nn::Linear(4, 4));
    Tensor forward(const Tensor& x) override {
      const Tensor h = a(x);
      return twice(twice(matmul(tied(h + b(h)), tied->weight)));
    }
  } model;
  CHECK(equalized(model, randn({16, 4})) == "a>hook b>hook twice>hook ");
}

TEST_CASE("scales stay within 10^4 of their median") {
  nn::Linear layer(5, 4);
  const Tensor x = randn({16, 5}) * tensor({1e-20, 1.0, 1.0, 1.0, 1e20});
  const Tensor scale = sort(quant::equalize(layer, x)[0].scale).values;
  check_close(stack({scale[4] / scale[2], scale[2] / scale[0]}), tensor({1e4, 1e4}));
}

TEST_CASE("equalization cuts the quantized error of badly scaled channels fourfold") {
  manual_seed(0);
  auto model = nn::sequential(nn::Linear(16, 32), nn::ReLU(), nn::Linear(32, 4));
  const Tensor spread = pow(10, linspace(-1, 1, 32));
  const auto first = model[0].as<nn::Linear>();
  first->weight->detach() *= spread.unsqueeze(1);
  first->bias->detach() *= spread;
  model[2].as<nn::Linear>()->weight->detach() /= spread;
  const Tensor x = randn({512, 16});
  const auto error = [&] {
    auto quantized = nn::clone(model);
    quant::prepare(quantized, x);
    quant::calibrate(quantized, x);
    return norm(quantized.eval()(x) - model(x)).item();
  };
  const double before = error();
  quant::equalize(model, x);
  CHECK(error() < before / 4);
}

TEST_CASE("a model's own input is equalized before it is rounded, and the model is all integer") {
  manual_seed(0);
  auto model = nn::sequential(nn::Linear(16, 32), nn::ReLU(), nn::Linear(32, 4));
  const Tensor spread = pow(10, linspace(-1, 1, 16));
  model[0].as<nn::Linear>()->weight->detach() /= spread;
  const Tensor x = randn({512, 16}) * spread;
  const auto error = [&] {
    auto quantized = nn::clone(model);
    quant::prepare(quantized, x);
    quant::calibrate(quantized, x);
    const Scratch folder;
    quant::convert(quantized).save(folder.path("model"));
    const Tensor y = quant::IntegerModel::load(folder.path("model"))(x);
    check_equal(quantized.eval()(x), y);
    return norm(y - model(x)).item();
  };
  const double before = error();
  quant::equalize(model, x);
  CHECK(error() < before / 4);
}

TEST_CASE("equalize refuses bad data and prepared models, and changes nothing") {
  auto model = nn::sequential(nn::Linear(2, 2), nn::Linear(2, 2));
  const Tensor before = model.parameters()[2].clone();
  CHECK_THROWS_WITH(quant::equalize(model, {ones({2, 2}), full({2, 2}, NAN)}), mentions("NaN"));
  check_equal(model.parameters()[2], before);
  quant::prepare(model, ones({2, 2}));
  CHECK_THROWS_WITH(quant::equalize(model, ones({2, 2})), mentions("before quant::prepare"));
}
