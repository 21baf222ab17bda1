#include <stepgrad/quant.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

int64_t largest_gap(const Tensor& a, const Tensor& b) {
  REQUIRE(a.shape() == b.shape());
  return max(abs(a.to(int64) - b.to(int64))).item<int64_t>();
}

template <class Quantized, class Float>
void check_against_pytorch(const std::string& name, Float layer) {
  const Fixture fixture("toolkit");
  nn::load_state_dict(layer, fixture.tensors().under("norm/" + name + "/"));
  const auto x = quant::quantize_per_tensor(fixture["tensor/x"], 0.03, 100, uint8);
  quant::MinMaxObserver observer;
  observer(layer(x.dequantize()));
  const Tensor codes = Quantized::from_float(layer, observer)(x).int_repr();
  CHECK(largest_gap(codes, fixture["norm_output/" + name]) <= 1);
}

/// With random parameters, statistics, grids and layouts, and inputs from flat to clipped.
template <class Quantized, class Float>
void check_within_one_step(Float layer, const Shape& shape) {
  for (int trial = 0; trial < 24; ++trial) {
    for (const auto& [name, value] : nn::state_dict(layer)) {
      if (is_floating_point(value.dtype())) uniform_(value, name == "running_var" ? 0 : -2, 2);
    }
    const DType dtype = trial % 2 == 0 ? uint8 : int8;
    const int64_t zero = iinfo(dtype).min + randint(0, 256, {}).item<int64_t>();
    const double step = std::array{1e-4, 0.02, 30.0}[trial % 3];
    const double spread = std::array{0.0, 0.3, 20.0, 300.0}[trial / 6];
    const Tensor values = arranged((randn(shape) * spread + 5) * step, Arrangement(trial % 3));
    const auto x = quant::quantize_per_tensor(values, step, zero, dtype);
    const double scale = trial % 4 == 0 ? 0.002 : 0.03;
    const int64_t middle = iinfo(dtype).min + 120;
    const auto y = Quantized::from_reference(layer, scale, middle)(x);

    Float exact = nn::clone(layer);
    const Tensor real = exact.to(float64).eval()((x.int_repr().to(float64) - zero) * x.q_scale());
    const Tensor codes =
        clamp(round(real / y.q_scale()) + middle, iinfo(dtype).min, iinfo(dtype).max);
    CAPTURE(layer.type_name(), trial);
    CHECK(y.dtype() == dtype);
    CHECK(largest_gap(y.int_repr(), codes) <= 1);
  }
}

}  // namespace

TEST_CASE("quantized normalization agrees with PyTorch's") {
  check_against_pytorch<quant::LayerNorm>("layer", nn::LayerNorm(5));
  check_against_pytorch<quant::GroupNorm>("group", nn::GroupNorm(2, 4));
  check_against_pytorch<quant::InstanceNorm1d>("instance", nn::InstanceNorm1d(4, {.affine = true}));
}

TEST_CASE("quantized normalization is within one step of float64") {
  manual_seed(0);
  check_within_one_step<quant::LayerNorm>(nn::LayerNorm({3, 7}), {2, 4, 3, 7});
  check_within_one_step<quant::LayerNorm>(nn::LayerNorm(2, {.eps = 0.5, .bias = false}), {9, 2});
  check_within_one_step<quant::LayerNorm>(nn::LayerNorm(40'000, {.elementwise_affine = false}),
                                          {40'000});
  check_within_one_step<quant::GroupNorm>(nn::GroupNorm(2, 6), {3, 6, 5, 4});
  check_within_one_step<quant::GroupNorm>(nn::GroupNorm(3, 12), {5, 12});
  check_within_one_step<quant::InstanceNorm1d>(nn::InstanceNorm1d(3), {3, 50});
  check_within_one_step<quant::InstanceNorm2d>(
      nn::InstanceNorm2d(3, {.affine = true, .track_running_stats = true}), {2, 3, 4, 5});
  check_within_one_step<quant::InstanceNorm3d>(nn::InstanceNorm3d(2, {.affine = true}),
                                               {2, 2, 3, 4, 5});
}

TEST_CASE("a quantized instance norm uses its running statistics") {
  const auto layer = quant::InstanceNorm1d::from_reference(
      nn::InstanceNorm1d(1, {.track_running_stats = true}), 1, 0);
  const Tensor x = tensor({10.0, 12.0}).reshape({1, 1, 2});
  check_equal(layer(quant::quantize_per_tensor(x, 1, 0, uint8)).dequantize(), x);
}

TEST_CASE("the output grid of a quantized normalization is part of its state") {
  const nn::LayerNorm reference(4);
  quant::MinMaxObserver observer({.quant_max = 15});
  observer(tensor({-1.0, 0.5}));
  const auto layer = quant::LayerNorm::from_float(reference, observer);
  auto loaded = quant::LayerNorm::from_reference(reference, 1, 0);
  nn::load_state_dict(loaded, nn::state_dict(layer));
  const auto x = quant::quantize_per_tensor(tensor({0.0, 4.0, 4.0, 8.0}), 1, 0, uint8);
  check_equal(loaded(x).int_repr(), tensor({0, 10, 10, 15}, uint8));
  CHECK_THAT(to_string(loaded), mentions("QuantizedLayerNorm") && mentions("scale=0.1"));
}

TEST_CASE("quantized normalization refuses what it cannot take") {
  const nn::GroupNorm reference(1, 2);
  const auto layer = quant::GroupNorm::from_reference(reference, 0.1, 200);
  const Tensor x = ones({3, 2});
  CHECK_THROWS_WITH(layer(quant::quantize_per_tensor(x.t(), 1, 0, uint8)), mentions("[2, 3]"));
  CHECK_THROWS_WITH(layer(quant::quantize_per_tensor(x, 1, 0, int8)), mentions("zero point 200"));
  CHECK_THROWS_WITH(layer(quant::quantize_per_tensor(x, 1, 0, int16)), mentions("int16"));
  CHECK_THROWS_WITH(layer(quant::quantize_per_channel(x, ones({2}), tensor({0, 0}), 1, uint8)),
                    mentions("per tensor"));
  CHECK_THROWS_WITH(quant::GroupNorm::from_float(reference, quant::MinMaxObserver()),
                    mentions("no data"));
  CHECK_THROWS_AS(quant::GroupNorm::from_reference(reference, 0, 0), ValueError);
  CHECK(layer(quant::quantize_per_tensor(ones({0, 2}), 1, 0, uint8)).shape() == Shape{0, 2});
}
