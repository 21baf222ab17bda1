#include <cmath>
#include <stepgrad/quant.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::Scheme;

TEST_CASE("the histogram observer agrees with PyTorch after each batch") {
  const Fixture fixture("toolkit");
  for (const auto& [name, spec] :
       nn::Named<quant::GridSpec>{{"affine", {}},
                                  {"reduced", {.reduce_range = true}},
                                  {"symmetric", {.dtype = int8, .scheme = Scheme::symmetric}}}) {
    INFO(name);
    quant::HistogramObserver observer(spec);
    for (int64_t i = 0; i < 3; ++i) {
      observer.observe(fixture["batches"][i]);
      const quant::Grid grid = observer.calculate_qparams();
      check_close(cat({grid.scale, grid.zero_point}), fixture["histogram/" + name][i], 1e-5, 0);
    }
  }
}

TEST_CASE("a histogram survives a range that grows a trillionfold, in fixed memory") {
  quant::HistogramObserver observer;
  observer.observe(tensor({0.0, 1e-9}));
  observer.observe(tensor({0.0, 1000.0}));
  CHECK(observer.calculate_qparams().scale.item() == Approx(3.92).epsilon(0.002));
  CHECK(observer.histogram->numel() == 2048);
  CHECK(sum(observer.histogram).item() == 4);
  observer.observe(tensor({-3e38, 3e38}));
  CHECK(std::isfinite(observer.calculate_qparams().scale.item()));
}

TEST_CASE("histogram counts keep growing past 2^24") {
  quant::HistogramObserver observer;
  for (int i = 0; i < 17; ++i) observer.observe(ones({1 << 20}));
  observer.observe(ones({1}));
  CHECK(max(observer.histogram).item() == 17 * (1 << 20) + 1);
}

TEST_CASE("a 4-bit histogram search clips for 16 levels") {
  manual_seed(0);
  const Tensor x = randn({100'000});
  const auto width = [&](int64_t top) {
    quant::HistogramObserver observer({.quant_max = top});
    observer.observe(x);
    return observer.calculate_qparams().scale.item() * static_cast<double>(top);
  };
  // The best 16 equal cells for a normal distribution are 0.335 wide (Max 1960).
  CHECK(width(15) == Approx(16 * 0.335).epsilon(0.1));
  CHECK(width(255) > 7);
}

TEST_CASE("histogram and percentile observers take constants, refuse NaN, and resume") {
  const auto make = GENERATE(
      +[]() -> nn::Child<quant::Observer> { return quant::HistogramObserver(); },
      +[]() -> nn::Child<quant::Observer> { return quant::PercentileObserver(); });
  for (const double value : {3.0, -3.0}) {
    const auto observer = make();
    observer->observe(full({2}, value));
    CHECK_THROWS_WITH(observer->observe(tensor({0.0, NAN})), mentions("NaN"));
    CHECK(observer->calculate_qparams().scale.item() == Approx(3.0 / 255));
    CHECK(observer->calculate_qparams().zero_point.item() == (value > 0 ? 0 : 255));
  }
  const auto first = make();
  const auto resumed = make();
  first->observe(randn({500}));
  nn::load_state_dict(*resumed, nn::state_dict(*first));
  const Tensor x = randn({200'000}) * 3;
  with_threads(1, [&] { first->observe(x); });
  with_threads(3, [&] { resumed->observe(x); });
  check_equal(resumed->calculate_qparams().scale, first->calculate_qparams().scale);
}

TEST_CASE("a histogram per channel is that of each channel alone") {
  const Tensor x = Fixture("toolkit")["batches"];
  quant::HistogramObserver together({.axis = 1});
  together.observe(x.t());
  for (int64_t i = 0; i < 3; ++i) {
    quant::HistogramObserver alone;
    alone.observe(x[i]);
    CHECK(together.calculate_qparams().scale[i].item() == alone.calculate_qparams().scale.item());
  }
}

TEST_CASE("percentiles agree with torch.quantile") {
  const Fixture fixture("toolkit");
  quant::PercentileObserver per_row({.axis = 0}, 97.5);
  per_row.observe(fixture["batches"]);
  check_close(stack({per_row.min_val, per_row.max_val}), fixture["quantiles"], 1e-4);
  quant::PercentileObserver averaged({}, 97.5);
  for (int64_t i = 0; i < 3; ++i) averaged.observe(fixture["batches"][i]);
  check_close(cat({averaged.min_val, averaged.max_val}), mean(fixture["quantiles"], 1), 1e-4);

  quant::PercentileObserver groups({.axis = 0, .group_size = 3}, 75);
  groups.observe(tensor({1.0, 2.0, 3.0, 10.0, 20.0}).unsqueeze(0));
  check_close(groups.min_val, tensor({1.5, 12.5}));
  CHECK_THROWS_WITH(quant::PercentileObserver({}, 0.99), mentions("above 50"));
}

TEST_CASE("a fixed grid needs no data and ignores it") {
  quant::FixedQParamsFakeQuantize quantizer(0.25, 2, {.quant_max = 7});
  const Tensor x = tensor({-9.0, 0.3, 9.0});
  check_equal(quantizer.eval()(x), tensor({-0.5, 0.25, 1.25}));
  quant::calibrate(quantizer, x);
  check_equal(quantizer.train()(x), tensor({-0.5, 0.25, 1.25}));
  CHECK_THROWS_AS(quant::FixedQParamsObserver(0, 0), ValueError);
  CHECK_THROWS_WITH(quant::FixedQParamsObserver(1, 300), mentions("300"));
}

TEST_CASE("dynamic quantization gives each tensor or row its own grid") {
  const Fixture fixture("toolkit");
  const Tensor x = fixture["tensor/x"];
  quant::DynamicFakeQuantize whole;
  check_close(whole.eval()(x), fixture["tensor/dynamic/values"]);
  quant::DynamicFakeQuantize rows({}, {.per_row = true});
  const Tensor tokens = arranged(x * randn({3, 4, 1}), Arrangement::permuted);
  for (int64_t i = 0; i < 12; ++i) {
    check_equal(rows(tokens)[i / 4][i % 4], whole(tokens[i / 4][i % 4]));
    check_equal(rows(tokens[i / 4])[i % 4], whole(tokens[i / 4][i % 4]));
  }
  CHECK_THROWS_WITH(rows(tensor({0.0, NAN})), mentions("NaN"));
}
