#include <cmath>

#include "support/fixture.hpp"
#include "support/small_task.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::BlockScaling;
using quant::Format;

TEST_CASE("small floats have the values and the ties of PyTorch's and ml_dtypes' casts") {
  const Fixture fixture("research");
  const nn::Named<Format> formats{{"float8_e4m3fn", quant::fp8_e4m3()},
                                  {"float8_e5m2", quant::fp8_e5m2()},
                                  {"float6_e2m3fn", Format::minifloat(2, 3)},
                                  {"float6_e3m2fn", Format::minifloat(3, 2)},
                                  {"float4_e2m1fn", quant::mxfp4()}};
  for (const auto& named : formats) {
    INFO(named.first);
    const Format format = named.second.scaled(BlockScaling::none);
    const Tensor values = fixture[named.first + "/values"];
    const Tensor x = fixture[named.first + "/x"];
    const Tensor cast = fixture[named.first + "/cast"];
    CHECK(format.bits() == named.first[5] - '0');
    CHECK(equal(tensor(format.values), sort(cat({-values.slice(0, {1}), values})).values));
    on_every_isa([&] {
      CHECK(equal(quant::round_to_format(cat({x, -x}), format), cat({cast, -cast})));
      check_equal(quant::round_to_format(tensor({3e38, -1e6}), format),
                  stack({values[-1], -values[-1]}));
    });
  }
}

TEST_CASE("blocks share a scale, by the MX rule or by their largest magnitude") {
  const Fixture fixture("research");
  const Tensor x = fixture["blocks/x"];
  on_every_isa([&] {
    CHECK(
        equal(quant::round_to_format(x, quant::mxfp4()), fixture["blocks/mxfp4"].reshape({3, 96})));
    CHECK(equal(quant::round_to_format(x, quant::fp8_e4m3()), fixture["blocks/fp8_e4m3"]));
    // A short last block has a scale of its own, and so has each row.
    const Tensor rounded = quant::round_to_format(x.narrow(1, 0, 37), quant::mxfp4());
    check_equal(rounded.narrow(1, 32, 5),
                quant::round_to_format(x.narrow(1, 32, 5), quant::mxfp4()));
    check_equal(quant::round_to_format(zeros({2, 5}), quant::nf4()), zeros({2, 5}));
    check_close(quant::round_to_format(full({3}, 1e-42), quant::fp8_e5m2()), full({3}, 1e-42), 0.2,
                0);
  });
}

TEST_CASE("NF4 is the quantiles of the QLoRA paper, and rounds to the nearest") {
  const Format nf4 = quant::nf4();
  const Tensor values = tensor(nf4.values);
  // Evenly spaced probabilities on each side of the median, out to this one.
  const double outermost = 1 - (1.0 / 30 + 1.0 / 32) / 2;
  const Tensor probabilities = (1 + erf(values.to(float64) * 1.8481308 / std::sqrt(2))) / 2;
  check_close(probabilities.narrow(0, 0, 8), linspace(1 - outermost, 0.5, 8, float64), 0, 1e-6);
  check_close(probabilities.narrow(0, 7, 9), linspace(0.5, outermost, 9, float64), 0, 1e-6);

  manual_seed(0);
  const Tensor blocks = randn({6, 64});
  const Tensor scale = amax(abs(blocks), 1, true);
  const Tensor nearest = argmin(abs((blocks / scale).unsqueeze(-1) - values), -1);
  const Tensor expected = index_select(values, 0, nearest.flatten()).reshape({6, 64}) * scale;
  on_every_isa([&] {
    check_equal(quant::round_to_format(blocks.reshape({3, 128}), nf4), expected.reshape({3, 128}));
  });
}

TEST_CASE("a format's rows are output channels, tokens, or examples with channels last") {
  const Format format = quant::nf4().scaled(BlockScaling::absmax, 4);
  const auto by_rows = [&](const Tensor& x, int64_t rows) {
    return quant::round_to_format(x.reshape({rows, -1}), format).reshape(x.shape());
  };
  const Tensor x = randn({2, 3, 5, 2}).requires_grad_();
  quant::FormatFakeQuantize weights(format, 1), activations(format);
  check_equal(weights(x).transpose(0, 1), by_rows(x.transpose(0, 1), 3));
  check_equal(activations(x).permute({0, 2, 3, 1}), by_rows(x.permute({0, 2, 3, 1}), 2));
  check_equal(activations(x.flatten(2)), by_rows(x.flatten(2), 6));
  CHECK(weights.stored_bits(x.shape()) == 60 * 4 + 3 * 5 * 32);

  const Tensor upstream = randn(x.shape());
  weights(x).backward(upstream);
  check_equal(x.grad(), upstream);
}

TEST_CASE("bad formats, and values that are not finite, are refused") {
  const Tensor x = ones({20});
  CHECK_THROWS_WITH(quant::round_to_format(x, {"mine", {1, 0}}), mentions("ascending"));
  CHECK_THROWS_WITH(quant::simulated({"mine", {0}}), mentions("'mine' has 1 values"));
  CHECK_THROWS_WITH(quant::simulated(quant::nf4().scaled(BlockScaling::none, -1)), mentions("-1"));
  CHECK_THROWS_WITH(Format::minifloat(5, 3), mentions("at most 7"));
  CHECK_THROWS_WITH(quant::round_to_format(x.to(float64), quant::nf4()), mentions("float32"));
  for (const float bad : {NAN, -INFINITY}) {
    x[2].fill_(bad);
    on_every_isa([&] {
      CHECK_THROWS_WITH(quant::round_to_format(x, quant::mxfp4()), mentions("NaN or infinity"));
    });
  }
}

TEST_CASE("a model in a format trains and resumes, and converts only with float parts") {
  const SmallTask task;
  const std::string name = GENERATE("fp8", "fp8-e5m2", "fp4", "nf4");
  const int bits = name.starts_with("fp8") ? 8 : 4;
  auto model = task.check_trains_and_resumes(quant::options_for_method(name, bits, bits));
  CHECK_THAT(quant::summary(model), mentions("not uniform"));
  CHECK_THROWS_WITH(quant::convert(model), mentions("round_to_format") && mentions("allow_float"));

  const Scratch scratch;
  quant::convert(model, {.allow_float = true}).save(scratch.path("model"));
  check_equal(quant::IntegerModel::load(scratch.path("model"))(task.x), model(task.x));
}

TEST_CASE("a format is chosen per layer, and its state does not load into another") {
  const SmallTask task;
  const auto with = [&](const Format& format) {
    return task.prepared(
        {.overrides = {{.pattern = "4", .weight_quantizer = quant::simulated(format)}}});
  };
  auto model = with(quant::fp8_e4m3());
  task.train(model, 2);
  CHECK_THROWS_WITH(quant::convert(model), mentions("not on a uniform grid"));
  check_equal(quant::convert(model, {.allow_float = true})(task.x), model.eval()(task.x));
  auto other = with(quant::fp8_e5m2());
  CHECK_THROWS_WITH(nn::load_state_dict(other, nn::state_dict(model)), mentions("values"));
}
