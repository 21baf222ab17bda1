// quantize, dequantize and fake_quantize.
#include <cfloat>
#include <cmath>
#include <stepgrad/quant.hpp>

#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

/// For each element in row-major order, the slice that it belongs to.
std::vector<int64_t> slice_of_each(const Shape& shape, const Granularity& granularity) {
  std::vector<int64_t> slices(shape.numel());
  if (!granularity.axis) return slices;
  const int axis = wrap_axis("test", *granularity.axis, shape.size());
  const int64_t row = shape.numel() / shape[axis];
  const int64_t inner = shape.slice(axis + 1, shape.size()).numel();
  const int64_t group = granularity.group_size > 0 ? granularity.group_size : row;
  std::vector<int64_t> seen(shape[axis]);
  for (int64_t i = 0; i < shape.numel(); ++i) {
    const int64_t channel = i / inner % shape[axis];
    slices[i] = channel * ((row + group - 1) / group) + seen[channel]++ / group;
  }
  return slices;
}

/// The codes, the values, and the gradients of x, scale and zero point, as docs/numerics.md has
/// them.
Inputs closed_forms(const Tensor& x, const Grid& grid) {
  const auto xs = x.to_vector(), gs = upstream_for(x).to_vector();
  const auto scales = grid.scale.to_vector(), zeros = grid.zero_point.to_vector();
  const auto slices = slice_of_each(x.shape(), grid.granularity);
  std::vector<float> codes, values, dx;
  std::vector<double> ds(scales.size()), dz(scales.size());
  for (size_t i = 0; i < xs.size(); ++i) {
    const float s = scales[slices[i]], z = zeros[slices[i]], u = xs[i] * (1 / s);
    const float free = grid.float_zero_point ? std::nearbyint(u + z) : std::nearbyint(u) + z;
    const float q =
        std::clamp(free, static_cast<float>(grid.range.min), static_cast<float>(grid.range.max));
    codes.push_back(q);
    values.push_back((q - z) * s);
    dx.push_back(q == free ? gs[i] : 0);
    const float inside = grid.float_zero_point ? q - (u + z) : q - z - u;
    ds[slices[i]] += double{gs[i]} * (q == free ? inside : q - z);
    dz[slices[i]] -= q == free ? 0 : gs[i] * s;
  }
  return {tensor(codes).reshape(x.shape()), tensor(values).reshape(x.shape()),
          tensor(dx).reshape(x.shape()), tensor(ds), tensor(dz)};
}

Grid random_grid(const Shape& shape, int bits) {
  const CodeRange range = pick(0, 1) == 0 ? CodeRange::unsigned_bits(bits)
                                          : CodeRange::signed_bits(bits, pick(0, 1) == 0);
  Granularity granularity;
  if (!shape.empty() && pick(0, 2) > 0)
    granularity = {pick(-shape.size(), shape.size() - 1), pick(0, 1) * pick(1, 20)};
  const int64_t count = granularity.slices(shape);
  const bool float_zero = pick(0, 3) == 0;
  const Tensor zero = rand({count}) * (range.max - range.min) + range.min;
  return {(rand({count}) + 0.2) * 6 / range.levels(), float_zero ? zero : round(zero), range,
          granularity, float_zero};
}

Inputs with_gradients(const Tensor& x, const Grid& grid) {
  const auto function = [&](const Inputs& in) {
    return fake_quantize(in[0],
                         {in[1], in[2], grid.range, grid.granularity, grid.float_zero_point});
  };
  return value_and_gradients(function, {x, grid.scale, grid.zero_point});
}

/// The input is quantized after batch norm and ReLU, and perhaps max pooling.
Tensor fused_chain(const Inputs& in, int64_t max, bool pooled, std::optional<int64_t> axis = {}) {
  const Tensor y = relu(batch_norm(in[0], {}, {}, in[1], in[2], true));
  return fake_quantize(pooled ? max_pool2d(y, 2) : y, in[3], in[4], 0, max, axis);
}

Inputs chain_inputs(const Shape& shape, int64_t scales, int64_t max) {
  return {arranged_somehow(randn(shape)), randn({shape[1]}), randn({shape[1]}),
          (rand({scales}) + 2) / max, ones({scales})};
}

}  // namespace

TEST_CASE("fake_quantize agrees with PyTorch in its value and all three gradients") {
  const Fixture fixture("quantizers");
  for (const int bits : {2, 3, 4, 8, 12, 16}) {
    for (const bool is_signed : {false, true}) {
      const CodeRange r = is_signed ? CodeRange::signed_bits(bits) : CodeRange::unsigned_bits(bits);
      const std::string name = (is_signed ? "int" : "uint") + std::to_string(bits);
      // The scale's gradient holds x / scale, whose rounding error grows with the range.
      const Tolerance tolerance{1e-4, 1e-5 + 3e-7 * r.levels()};
      fixture.check(
          "tensor_" + name,
          [&](const Inputs& x) { return fake_quantize(x[0], x[1], x[2], r.min, r.max); },
          tolerance);
      fixture.check(
          "channel_" + name,
          [&](const Inputs& x) { return fake_quantize(x[0], x[1], x[2], r.min, r.max, 1); },
          tolerance);
    }
  }
  fixture.check("float_zero", [](const Inputs& x) {
    return fake_quantize(x[0], {x[1], x[2], {0, 15}, {0}, true});
  });
  const Grid grid{
      fixture["float_zero/input1"] / 20, fixture["float_zero/input2"].to(int64), {-128, 127}, {0}};
  check_equal(quantize(fixture["float_zero/input0"], grid), fixture["codes"]);
}

TEST_CASE("on random grids, fake_quantize is quantize then dequantize, and follows the formulas") {
  manual_seed(1);
  for (int trial = 0; trial < 450; ++trial) {
    Shape shape;
    for (int64_t axes = pick(0, 4); shape.size() < axes;) shape.push_back(pick(1, 20 / axes));
    if (trial % 90 == 0) shape = {3, 6001};
    const Grid grid = random_grid(shape, 2 + trial % 15);
    INFO(to_string(shape) << " on " << to_string(grid.range) << to_string(grid.granularity));
    const Tensor x = arranged_somehow(randn(shape) * 2);
    const Inputs expected = closed_forms(x, grid);
    on_every_isa([&] {
      const Tensor codes = quantize(x, grid);
      const Inputs actual = with_gradients(x, grid);
      check_equal(codes, expected[0].to(grid.range.dtype()));
      check_equal(dequantize(codes, grid), expected[1]);
      check_equal(actual[0], expected[1]);
      check_equal(actual[1], expected[2]);
      check_all_close({actual[2], actual[3]}, {expected[3], expected[4]}, 1e-4);
    });
  }
}

TEST_CASE("ties round to even before the zero point is added") {
  on_every_isa([] {
    const Tensor scale = ones({1}).requires_grad_();
    const Tensor y = fake_quantize(tensor({0.5, 1.5, 2.5}), scale, ones({1}), 0, 255);
    check_equal(y, tensor({0.0, 2.0, 2.0}));
    y[0].backward();
    CHECK(scale.grad().item() == -0.5);
  });
}

TEST_CASE("huge values clamp, and NaN passes only through the free function") {
  on_every_isa([] {
    const Grid grid{ones({1}), zeros({1}), {-8, 7}};
    const Tensor huge = tensor({INFINITY, -INFINITY, FLT_MAX, -3e9, -12582912.0, 8388607.5});
    check_equal(quantize(huge, grid), tensor({7, -8, 7, -8, -8, 7}, int8));
    check_equal(fake_quantize(huge, grid), tensor({7, -8, 7, -8, -8, 7}, float32));
    const Tensor x = tensor({1.2, NAN});
    check_equal(fake_quantize(x, grid), tensor({1.0, NAN}));
    CHECK_THROWS_WITH(quantize(x, grid), mentions("NaN"));
    CHECK_THROWS_WITH(fake_quantize(x, grid, {.refuse_nan = true}), mentions("NaN"));
  });
}

TEST_CASE("empty tensors quantize to empty tensors") {
  for (const Granularity& granularity : {Granularity{}, {0}, {1}, {1, 2}}) {
    const Tensor x = zeros({0, 3});
    const int64_t count = granularity.slices(x.shape());
    const Grid grid{ones({count}), zeros({count}), {}, granularity};
    CHECK(dequantize(quantize(x, grid), grid).shape() == x.shape());
    check_all_close(with_gradients(x, grid), {x, x, zeros({count}), zeros({count})}, 0);
  }
}

TEST_CASE("impossible grids are refused") {
  const Tensor x = ones({2, 3});
  CHECK_THROWS_WITH(fake_quantize(x, 1.0, 300, 0, 255), mentions("300"));
  for (const double scale : {0.0, -1.0, 1e-45, double{NAN}, double{INFINITY}})
    CHECK_THROWS_WITH(fake_quantize(x, scale, 0, 0, 255), mentions("scale"));
  CHECK_THROWS_WITH(fake_quantize(x, 1.0, 0, 5, 4), mentions("quant_min"));
  CHECK_THROWS_WITH(fake_quantize(x, 1.0, 0, 0, 65536), mentions("16 bits"));
  CHECK_THROWS_WITH(fake_quantize(x, ones({2}), zeros({2}), 0, 255, 1), mentions("needs 3"));
  CHECK_THROWS_AS(fake_quantize(x, ones({2}), zeros({2}), 0, 255, 2), Error);
  CHECK_THROWS_AS(fake_quantize(x.to(int32), 1.0, 0, 0, 255), TypeError);
  CHECK_THROWS_AS(dequantize(x, {ones({1}), zeros({1})}), TypeError);
  CHECK_THROWS_WITH((GridSpec{.dtype = int8, .quant_max = 255}.range()), mentions("int8"));
}

TEST_CASE("a learned zero point is rounded and clamped") {
  const Tensor x = tensor({-20.0, 20.0});
  check_equal(fake_quantize(x, ones({1}), tensor({2.6}).requires_grad_(), 0, 15),
              tensor({-3.0, 12.0}));
  check_equal(fake_quantize(x, ones({1}), tensor({99.0}).requires_grad_(), 0, 15),
              tensor({-15.0, 0.0}));
}

TEST_CASE("a quantizer after batch norm, ReLU and pooling is the same fused and unfused") {
  manual_seed(2);
  for (int trial = 0; trial < 40; ++trial) {
    const Shape shape{3, trial % 10 == 0 ? 131 : pick(1, 20), 4, 5};
    const auto axis = trial % 5 == 4 ? std::optional<int64_t>(1) : std::nullopt;
    const int64_t max = trial % 3 == 0 ? 1023 : 15;
    const Inputs in = chain_inputs(shape, axis ? shape[1] : 1, max);
    const auto chain = [&](const Inputs& x) { return fused_chain(x, max, trial % 2 == 0, axis); };
    on_every_isa([&] {
      const Inputs fused = value_and_gradients(chain, in);
      CHECK(codes_of(fused[0]).has_value() == (max == 15));
      const Unfused unfused;
      const Inputs plain = value_and_gradients(chain, in);
      check_equal(fused[0], plain[0]);
      check_all_close(fused, plain, 1e-4);
    });
  }
}

TEST_CASE("fake quantization gives the same bits on 1, 2 and 4 threads") {
  manual_seed(3);
  for (const bool per_channel : {false, true}) {
    const Inputs in = chain_inputs({13, 24, 30, 31}, per_channel ? 24 : 1, 15);
    const auto axis = per_channel ? std::optional<int64_t>(1) : std::nullopt;
    const auto chain = [&](const Inputs& x) { return fused_chain(x, 15, false, axis); };
    check_same_bits_on_any_threads([&] { return value_and_gradients(chain, in); });
  }
}

TEST_CASE("the gradient stops at exactly the first float that is clamped") {
  manual_seed(11);
  for (int trial = 0; trial < 60; ++trial) {
    const auto scale = exp(randn({}) * 3).item<float>();
    const int64_t top = pick(1, 255), zero = pick(0, top);
    // Few values in many spans, or all in one: the backward pass keeps other things for each.
    std::vector<float> values(trial % 2 == 0 ? 70'000 : 0, 0.F);
    for (const float edge :
         {static_cast<float>(-zero) - 0.5F, static_cast<float>(top - zero) + 0.5F}) {
      float x = edge * scale;
      for (int i = 0; i < 6; ++i) x = std::nextafter(x, 0.F);
      for (int i = 0; i < 12; ++i, x = std::nextafter(x, edge * INFINITY)) values.push_back(x);
    }
    std::vector<float> passes;
    for (const float x : values) {
      const float code = std::nearbyint(x * (1 / scale)) + static_cast<float>(zero);
      passes.push_back(code >= 0 && code <= static_cast<float>(top) ? 1 : 0);
    }
    on_every_isa([&] {
      const Tensor x = tensor(values).requires_grad_();
      sum(fake_quantize(x, scale, zero, 0, top)).backward();
      CHECK(all(x.grad() == tensor(passes)).item<bool>());
    });
  }
}
