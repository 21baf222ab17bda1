// Products, pooling, batch norm and rectifiers against PyTorch and finite differences.
#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

/// One numbered case of the fixture, with the options stored beside it.
struct Case {
  TensorMap stored;

  Sizes sizes(const std::string& name, const Sizes& absent = {}) const {
    if (!stored.contains(name)) return absent;
    const auto values = stored.at(name).to_vector<int64_t>();
    return values.size() == 1 ? Sizes(values[0]) : Sizes(Shape(values.begin(), values.end()));
  }
  int count(const std::string& name) const { return static_cast<int>(stored.at(name).numel()); }
  ConvOptions conv() const {
    return {sizes("stride", 1), sizes("padding", 0), sizes("output_padding", 0),
            sizes("dilation", 1), sizes("groups", 1)[0]};
  }
  PoolOptions pool() const {
    return {sizes("stride"), sizes("padding", 0), sizes("dilation", 1),
            sizes("ceil_mode", 0)[0] != 0, sizes("count_include_pad", 1)[0] != 0};
  }
};

/// Checks stem0, stem1 and so on against PyTorch, and the first `smooth` by finite differences.
void check_cases(const std::string& stem, FunctionRef<Tensor(const Case&, const Inputs&)> function,
                 int smooth = 100) {
  const Fixture fixture("products");
  REQUIRE(fixture.tensors().contains(stem + "0/output"));
  for (int i = 0; fixture.tensors().contains(stem + std::to_string(i) + "/output"); ++i) {
    const std::string name = stem + std::to_string(i);
    INFO(name);
    const Case one{fixture.tensors().under(name + "/")};
    const auto bound = [&](const Inputs& x) { return function(one, x); };
    fixture.check(name, bound, {1e-4, 2e-5});
    Inputs doubles;
    for (int k = 0; one.stored.contains("input" + std::to_string(k)); ++k) {
      doubles.push_back(one.stored.at("input" + std::to_string(k)).to(float64));
      doubles.back().requires_grad_(one.stored.contains("grad" + std::to_string(k)));
    }
    on_every_isa([&] { check_close(bound(doubles), one.stored.at("output"), 1e-4, 2e-5); });
    if (i < smooth) CHECK(gradcheck(bound, doubles));
  }
}

Tensor normalize(const Inputs& x, bool training) {
  return batch_norm(x[0], x[3].clone(), x[4].clone(), x[1], x[2], training);
}

}  // namespace

TEST_CASE("linear and matmul agree with PyTorch and finite differences") {
  check_cases("linear", [](const Case&, const Inputs& x) { return linear(x[0], x[1], x[2]); });
  check_cases("matmul", [](const Case&, const Inputs& x) { return matmul(x[0], x[1]); });
}

TEST_CASE("convolutions agree with PyTorch and finite differences") {
  for (const bool transposed : {false, true}) {
    check_cases(transposed ? "transposed" : "conv", [&](const Case& c, const Inputs& x) {
      return convolution(x[0], x[1], x[2], c.conv(), transposed);
    });
  }
}

TEST_CASE("pooling agrees with PyTorch and finite differences") {
  for (const Pool kind : {Pool::max, Pool::avg}) {
    const std::string name = kind == Pool::max ? "max_pool" : "avg_pool";
    const auto sliding = [&](const Case& c, const Inputs& x) {
      return pool(kind, c.count("kernel_size"), x[0], c.sizes("kernel_size"), c.pool());
    };
    check_cases(name, sliding, 5);  // Later ones have ties and NaN.
    check_cases("adaptive_" + name, [&](const Case& c, const Inputs& x) {
      return adaptive_pool(kind, c.count("output_size"), x[0], c.sizes("output_size"));
    });
  }
}

TEST_CASE("batch norm agrees with PyTorch and finite differences") {
  check_cases("batch_norm_train", [](const Case&, const Inputs& x) { return normalize(x, true); });
  check_cases("batch_norm_eval", [](const Case&, const Inputs& x) { return normalize(x, false); });
}

TEST_CASE("max pooling after batch norm follows PyTorch where gamma is negative or zero") {
  Fixture("products")
      .check("pooled_batch_norm",
             [](const Inputs& x) { return max_pool2d(relu(normalize(x, true)), 2); }, {1e-4, 2e-5});
}

TEST_CASE("batch norm moves its running statistics as PyTorch does") {
  const Fixture fixture("products");
  for (const DType dtype : {float32, float64}) {
    const Tensor mean = zeros({5}, dtype), variance = ones({5}, dtype);
    for (int64_t i = 0; i < 3; ++i)
      batch_norm(fixture["running/batches"][i].to(dtype), mean, variance, {}, {}, true, 0.3);
    batch_norm(zeros({0, 5, 3}, dtype), mean, variance, {}, {}, true);
    batch_norm(ones({2, 5, 3}, dtype), mean, variance);
    check_close(mean, fixture["running/mean"]);
    check_close(variance, fixture["running/variance"]);
  }
}

TEST_CASE("batch norm matches float64 for any channel count, and with a large mean") {
  manual_seed(1);
  const auto function = [](const Inputs& x) { return batch_norm(x[0], {}, {}, x[1], x[2], true); };
  for (const int64_t channels : {1, 3, 24, 127, 130}) {
    for (const double offset : {0.0, 1000.0}) {
      INFO(channels << " channels about " << offset);
      const Inputs x{randn({5, channels, 9, 11}) + offset, randn({channels}), randn({channels})};
      const Inputs expected =
          value_and_gradients(function, {x[0].to(float64), x[1].to(float64), x[2].to(float64)});
      // Float32 itself holds a value near 1000 only to 6e-5.
      on_every_isa([&] {
        check_all_close(value_and_gradients(function, x), expected, offset > 0 ? 5e-4 : 1e-5);
      });
    }
  }
}

TEST_CASE("rectifiers agree with PyTorch on their bounds, infinities and NaN") {
  const Fixture fixture("products");
  for (const std::string suffix : {"", "_float64", "_nan", "_int64"})
    fixture.check("relu" + suffix, [](const Inputs& x) { return relu(x[0]); });
  for (const std::string suffix : {"", "_float64"}) {
    fixture.check("relu6" + suffix, [](const Inputs& x) { return relu6(x[0]); });
    fixture.check("hardtanh" + suffix, [](const Inputs& x) { return hardtanh(x[0], -1, 2); });
  }
  CHECK(
      value_and_gradients([](const Inputs& x) { return relu(x[0]); }, {zeros({0, 3})})[1].shape() ==
      Shape{0, 3});
  check_equal(relu(scalar_tensor(-2.0)), scalar_tensor(0.0));
}

TEST_CASE("straight_through has one tensor's values and the other's gradient") {
  const Tensor x = tensor({0.4, 1.6}).requires_grad_();
  const Tensor y = straight_through(x, round(x));
  y.backward(tensor({3.0, 5.0}));
  check_equal(y, tensor({0.0, 2.0}));
  check_equal(x.grad(), tensor({3.0, 5.0}));
}

TEST_CASE("layer ops refuse wrong shapes, dtypes and options") {
  const Tensor x = ones({2, 4, 5, 5}), w = ones({6, 4, 3, 3});
  CHECK_THROWS_WITH(matmul(ones({2, 3}), ones({4, 2})), mentions("[2, 3]") && mentions("[4, 2]"));
  CHECK_THROWS_AS(matmul(ones({2, 2, 3}), ones({3, 3, 2})), ValueError);
  CHECK_THROWS_AS(linear(ones({2, 3}), ones({4, 3}, float64)), TypeError);
  CHECK_THROWS_WITH(linear(ones({2, 3}), ones({4, 3}), ones({3})), mentions("bias"));
  CHECK_THROWS_WITH(conv2d(x, w, {}, {.groups = 2}), mentions("channels"));
  CHECK_THROWS_WITH(conv2d(x, w, {}, {.groups = 0}), mentions("groups"));
  CHECK_THROWS_WITH(conv2d(x, w, {}, {.stride = 0}), mentions("stride"));
  CHECK_THROWS_WITH(conv2d(x, w, {}, {.dilation = 3}), mentions("too small"));
  CHECK_THROWS_WITH(conv2d(x, w, {}, {.output_padding = 1}), mentions("output_padding"));
  CHECK_THROWS_WITH(conv1d(x, w), mentions("conv1d"));
  CHECK_THROWS_WITH(max_pool2d(x, 2, {.padding = 2}), mentions("padding"));
  CHECK_THROWS_WITH(max_pool2d(x, 6), mentions("too small"));
  CHECK_THROWS_WITH(avg_pool2d(x, 2, {.dilation = 2}), mentions("dilation"));
  CHECK_THROWS_WITH(hardtanh(x, 1, 0), mentions("min_val"));
  const Tensor mean = zeros({4});
  CHECK_THROWS_WITH(batch_norm(ones({1, 4}), mean, ones({4}), {}, {}, true), mentions("one value"));
  CHECK_THROWS_WITH(batch_norm(x, mean, ones({3}), {}, {}, true), mentions("4 channels"));
  check_equal(mean, zeros({4}));
}
