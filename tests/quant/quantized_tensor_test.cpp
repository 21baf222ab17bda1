#include <stepgrad/quant.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::QuantizedTensor;

TEST_CASE("quantized tensors agree with PyTorch") {
  const Fixture fixture("toolkit");
  const Tensor x = fixture["tensor/x"];
  const Tensor scales = tensor({0.01, 0.02, 0.05, 0.1});
  for (const auto& [name, q] : nn::Named<QuantizedTensor>{
           {"per_tensor", quant::quantize_per_tensor(x, 0.03, 100, uint8)},
           {"per_channel", quant::quantize_per_channel(x, scales, tensor({0, -5, 9, 30}), 1, int8)},
           {"float_zero",
            quant::quantize_per_channel(x, scales, tensor({100.25, 90.5, 7.75, 30.0}), 1, uint8)},
           {"dynamic", quant::quantize_per_tensor_dynamic(x, uint8)}}) {
    INFO(name);
    check_equal(q.int_repr(), fixture["tensor/" + name + "/codes"]);
    check_close(q.dequantize(), fixture["tensor/" + name + "/values"]);
  }
}

TEST_CASE("a quantized tensor shows its grid, and keeps a copy of it") {
  const auto q = quant::quantize_per_tensor(tensor({-1.0, 0.3}), 0.25, 10, uint8);
  CHECK((q.q_scale() == 0.25 && q.q_zero_point() == 10));
  CHECK(
      to_string(q) ==
      "tensor([-1.0000,  0.2500],\n       dtype=uint8, range=[0, 255], scale=0.25, zero_point=10)");
  CHECK_THROWS_WITH(q.q_per_channel_scales(), mentions("q_scale"));
  const Tensor scales = tensor({1.0, 2.0});
  const auto rows = quant::quantize_per_channel(ones({3, 2}), scales, tensor({0, 1}), -1, int8);
  scales.zero_();
  check_equal(rows.q_per_channel_scales(), tensor({1.0, 2.0}));
  check_equal(rows.q_per_channel_zero_points(), tensor({0, 1}));
  CHECK(rows.q_per_channel_axis() == 1);
  CHECK_THROWS_WITH(QuantizedTensor::from_codes(tensor({300}), q.grid()), mentions("300"));
  CHECK_THROWS_WITH(QuantizedTensor::from_codes(ones({3}, int8), rows.grid()), mentions("scale"));
}

TEST_CASE("fake quantization is quantize and then dequantize, for random shapes, grids and axes") {
  manual_seed(0);
  const auto below = [](int64_t limit) { return randint(0, limit, {}).item<int64_t>(); };
  for (int trial = 0; trial < 300; ++trial) {
    Shape shape;
    for (int64_t axes = 1 + below(4); axes > 0; --axes) shape.push_back(1 + below(9));
    const int bits = static_cast<int>(2 + below(11));
    const auto range = below(2) == 0 ? quant::CodeRange::signed_bits(bits, below(2) == 0)
                                     : quant::CodeRange::unsigned_bits(bits);
    quant::GridSpec spec{.scheme = static_cast<quant::Scheme>(below(3)),
                         .quant_min = range.min,
                         .quant_max = range.max};
    if (below(3) > 0) spec.axis = below(2L * shape.size()) - shape.size();
    if (spec.axis && below(2) == 0) spec.group_size = 1 + below(12);
    CAPTURE(shape, to_string(spec));
    const Tensor x = arranged(randn(shape), static_cast<Arrangement>(below(3)));
    const quant::Grid grid = grid_for_tensor(spec, x * 0.7);  // So that some values are clipped.
    on_every_isa(
        [&] { REQUIRE(equal(fake_quantize(x, grid), QuantizedTensor(x, grid).dequantize())); });
  }
}
