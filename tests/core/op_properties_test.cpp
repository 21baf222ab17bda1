// What holds for the general ops at sizes and values that fixtures are too small for.
#include <algorithm>
#include <cmath>
#include <stepgrad/core.hpp>
#include <stepgrad/core/tensor/copy.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

using In = const Tensor&;
using UnaryOp = Tensor (*)(In);
using Named = std::vector<std::pair<const char*, UnaryOp>>;

/// The value and the gradient, in one vector.
Tensor both_ways(UnaryOp function, In input) {
  const Tensor x = input.detach().requires_grad_();
  const Tensor y = function(x);
  y.backward((arange(y.numel(), y.dtype()) / y.numel()).reshape(y.shape()));
  return cat({y.detach().flatten(), x.grad().flatten()});
}

/// Ops on a [N, 6, H, W] tensor that keep its rank.
const Named image_ops{
    {"arithmetic",
     [](In x) {
       return 2 * x * mean(x, {0, 2, 3}, true) - x / 3;
     }},
    {"functions", [](In x) { return gelu(sin(x * 9)) + clamp(exp(x), 0.5, 2); }},
    {"sum", [](In x) { return sum(x, 0, true); }},
    {"var",
     [](In x) {
       return var(x, {0, 3}, {.keepdim = true});
     }},
    {"amax", [](In x) { return amax(x, 2, true); }},
    {"total", [](In x) { return x * mean(x); }},
    {"softmax", [](In x) { return softmax(x, 1) + log_softmax(x, 3); }},
    {"group_norm", [](In x) { return group_norm(x, 2); }},
    {"layer_norm",
     [](In x) {
       return layer_norm(x, {x.size(3)}, x[{0, 0, 0}], x[{1, 1, 1}]);
     }},
    {"cat",
     [](In x) {
       return roll(cat({x, flip(x, 3)}, 1), 2, 2);
     }},
    {"pad",
     [](In x) {
       return pad(pad(x, {1, 2}, "reflect"), {0, 0, 1, 1});
     }},
    {"where", [](In x) { return where(x > 0, x, 0); }},
};

}  // namespace

TEST_CASE("float32 functions are within a few roundings of the C library's, over all floats") {
  const Tensor magnitudes = cat({pow(2, linspace(-125, 127, 3001)), linspace(0, 88, 3001)});
  const Tensor x = cat({magnitudes, -magnitudes, tensor({NAN, INFINITY, -INFINITY})});
  const Named relative{{"exp", exp},     {"log", log},
                       {"log1p", log1p}, {"log2", log2},
                       {"sqrt", sqrt},   {"rsqrt", rsqrt},
                       {"tanh", tanh},   {"erf", erf},
                       {"floor", floor}, {"ceil", ceil},
                       {"round", round}, {"trunc", trunc},
                       {"abs", abs},     {"sigmoid", sigmoid},
                       {"silu", silu},   {"softplus", [](In x) { return softplus(x); }}};
  const Named absolute{{"sin", sin},
                       {"cos", cos},
                       {"gelu", [](In x) { return gelu(x); }},
                       {"gelu_tanh", [](In x) { return gelu(x, "tanh"); }}};
  on_every_isa([&] {
    for (const Named* functions : {&relative, &absolute}) {
      for (const auto& [name, function] : *functions) {
        INFO(name);
        check_close(function(x), function(x.to(float64)).to(float32), 1e-6,
                    functions == &relative ? 1e-36 : 1e-6);
      }
    }
  });
}

TEST_CASE("float64 functions are the C library's, bit for bit") {
  const Tensor x = tensor({0.3}, float64);
  on_every_isa([&] {
    CHECK(exp(x).item() == std::exp(x.item()));
    CHECK(tanh(x).item() == std::tanh(x.item()));
    CHECK(erf(x).item() == std::erf(x.item()));
  });
}

TEST_CASE("large float32 ops agree with float64, and give the same bits on 1, 2 and 4 threads") {
  manual_seed(0);
  const Tensor values = randn({7, 6, 37, 67});
  for (const auto& [name, op] : image_ops) {
    INFO(name);
    const UnaryOp function = op;
    const Tensor wide = both_ways(function, values.to(float64));
    for (const auto format : {MemoryFormat::contiguous, MemoryFormat::channels_last}) {
      const Tensor x = values.contiguous(format);
      on_every_isa([&] {
        Tensor single;
        with_threads(1, [&] { single = both_ways(function, x); });
        CHECK(allclose(single, wide, 1e-4, 1e-4));
        for (const int threads : {2, 4}) {
          with_threads(threads, [&] { CHECK(equal(both_ways(function, x), single)); });
        }
      });
    }
  }
}

TEST_CASE("rows and columns broadcast at every length") {
  for (const int64_t length : {1, 3, 10, 255, 257, 1024, 1025, 9001}) {
    const int64_t rows = 20'000 / length + 1;
    const Tensor starts = arange(rows).unsqueeze(1) * length;
    const Tensor flat = arange(rows * length, float32).reshape({rows, length});
    CHECK(equal(starts + arange(length, float32), flat));
    CHECK(equal(flat - starts, arange(length).expand({rows, length})));
  }
}

TEST_CASE("results keep the memory order of their input") {
  const Tensor x = randn({2, 6, 4, 5}).contiguous(MemoryFormat::channels_last);
  for (const auto& [name, function] : image_ops) {
    INFO(name);
    CHECK(function(x).is_contiguous(MemoryFormat::channels_last));
  }
}

TEST_CASE("gradients reach a channels-last input with no layout copy") {
  const Tensor x = randn({2, 6, 4, 5}).contiguous(MemoryFormat::channels_last).requires_grad_();
  const int64_t before = layout_copy_count();
  sum(mean(softmax(group_norm(silu(x) * ones({6, 1, 1}) + x, 2), 1), {2, 3})).backward();
  CHECK(layout_copy_count() == before);
}

TEST_CASE("long sums stay accurate, and a variance survives a large mean") {
  const Tensor x = full({1'000'000, 3}, 0.1);
  const Tensor offset = tensor({10'001.0, 10'002.0, 10'003.0});
  on_every_isa([&] {
    CHECK(sum(x).item() == Approx(300'000).epsilon(2e-6));
    check_close(sum(x, 0), full({3}, 100'000), 2e-6);
    CHECK(var(offset).item() == 1);
    check_close(layer_norm(offset, {3}, {}, {}, 0), tensor({-1, 0, 1}) * std::sqrt(1.5));
  });
}

TEST_CASE("a NaN anywhere wins a maximum") {
  on_every_isa([] {
    const Tensor x = masked_fill(randn({71, 71}), eye(71, 71, bool_), NAN);
    for (const int dim : {0, 1}) {
      CHECK(all(isnan(stack({amax(x, dim), amin(x, dim)}))).item<bool>());
      CHECK(all(isnan(softmax(x, dim))).item<bool>());
      check_equal(argmin(x, dim), arange(71));
    }
  });
}

TEST_CASE("copies between memory orders keep every element") {
  manual_seed(1);
  for (const DType dtype : {uint8, int16, float32}) {
    for (const Shape& shape : {Shape{2, 3, 5, 7}, {3, 16, 4, 4}, {2, 67, 7, 43}, {1, 300, 19, 1}}) {
      const Tensor x = randint(0, 256, shape, dtype);
      const Tensor wide = x.to(float64);  // Converting copies go one element at a time.
      on_every_isa([&] {
        const Tensor last = x.contiguous(MemoryFormat::channels_last);
        CHECK(equal(last, wide));
        CHECK(equal(last.contiguous(), wide));
        CHECK(equal(last.slice(2, {1}).contiguous(), wide.slice(2, {1})));
        CHECK(equal(flip(last, 2).contiguous(), flip(wide, 2)));
      });
    }
  }
}

TEST_CASE("sort and topk are stable for every dtype") {
  manual_seed(2);
  for (const DType dtype : {bool_, uint8, int8, int16, int32, int64, float32, float64}) {
    for (const bool descending : {false, true}) {
      const Tensor x = randint(-5, 5, {300}).to(dtype);
      const auto values = x.to_vector<double>();
      auto expected = arange(300).to_vector<int64_t>();
      std::stable_sort(expected.begin(), expected.end(), [&](int64_t i, int64_t j) {
        return descending ? values[i] > values[j] : values[i] < values[j];
      });
      const auto sorted = sort(x, 0, descending);
      check_equal(sorted.indices, tensor(expected));
      check_equal(sorted.values, index_select(x, 0, tensor(expected)));
      for (const int k : {0, 1, 77}) {
        check_equal(topk(x, k, 0, descending).indices, sorted.indices.narrow(0, 0, k));
      }
    }
  }
}

TEST_CASE("attention dropout keeps the expected value") {
  manual_seed(3);
  const Tensor x = ones({200, 1});
  const Tensor y = scaled_dot_product_attention(x, x, x, {.dropout_p = 0.25});
  CHECK(mean(y).item() == Approx(1).margin(0.02));
  CHECK(stddev(y).item() == Approx(std::sqrt(0.25 / 0.75 / 200)).epsilon(0.2));
}

TEST_CASE("equal and allclose") {
  const Tensor x = tensor({1.0, INFINITY});
  CHECK(equal(x, x.to(float64)));
  CHECK(!equal(x, x.unsqueeze(0)));
  CHECK(allclose(x + 1e-6, x));
  CHECK(!allclose(x + 1e-4, x));
  CHECK(!allclose(ones({2}), x));
  CHECK(!allclose(x * 0, x * 0));
  CHECK(allclose(x * 0, x * 0, 0, 0, true));
}

TEST_CASE("ops refuse wrong shapes, axes, dtypes and options, and say which op") {
  const Tensor x = ones({2, 3});
  const Tensor labels = tensor({0, 3});
  CHECK_THROWS_WITH(x + ones({2}), mentions("add") && mentions("[2, 3]") && mentions("[2]"));
  CHECK_THROWS_WITH(x * Tensor(), mentions("undefined"));
  CHECK_THROWS_WITH(x < ones({2}), mentions("lt"));
  CHECK_THROWS_AS((x > 0) - (x > 0), TypeError);
  CHECK_THROWS_AS(pow(labels, -1), ValueError);
  CHECK_THROWS_AS(clamp(x, std::nullopt), ValueError);
  CHECK_THROWS_AS(where(x, x, x), TypeError);
  CHECK_THROWS_WITH(gelu(x, "fast"), mentions("'fast'"));
  CHECK_THROWS_AS(sum(x, 2), IndexError);
  CHECK_THROWS_AS(sum(x, {1, -1}), ValueError);
  CHECK_THROWS_AS(sum_to(x, {2}), ValueError);
  CHECK_THROWS_WITH(mean(labels), mentions("mean") && mentions("int64"));
  CHECK_THROWS_WITH(amax(ones({2, 0}), 1), mentions("amax") && mentions("empty"));
  CHECK(amax(ones({2, 0}), 0).shape() == Shape{0});
  CHECK_THROWS_AS(argmax(ones({0})), ValueError);
  CHECK_THROWS_AS(softmax(x, -3), IndexError);
  CHECK_THROWS_AS(cat({}), ValueError);
  CHECK_THROWS_WITH(cat({x, x.t()}), mentions("cat") && mentions("[3, 2]"));
  CHECK_THROWS_AS(cat({x, ones({2})}, 1), ValueError);
  CHECK_THROWS_WITH(stack({x, x.t()}), mentions("stack"));
  CHECK_THROWS_AS(split(x, 0), ValueError);
  CHECK_THROWS_AS(split_with_sizes(x, {3, -1}), ValueError);
  CHECK_THROWS_AS(pad(x, {1}), ValueError);
  CHECK_THROWS_AS(pad(x, {-2, -2}), ValueError);
  CHECK_THROWS_WITH(pad(x, {3, 0}, "reflect"), mentions("too short"));
  CHECK_THROWS_WITH(pad(x, {1, 1}, "wrap"), mentions("circular"));
  CHECK_THROWS_AS(roll(x, {1, 1}, 0), ValueError);
  CHECK_THROWS_AS(flip(x, {0, 0}), ValueError);
  CHECK_THROWS_AS(gather(x, 1, labels), ValueError);
  CHECK_THROWS_AS(gather(x, 1, labels.unsqueeze(1)), IndexError);
  CHECK_THROWS_AS(index_select(x, 0, -labels), IndexError);
  CHECK_THROWS_WITH(embedding(labels, x), mentions("embedding") && mentions("index 3"));
  CHECK_THROWS_AS(embedding(x, x), TypeError);
  CHECK_THROWS_AS(one_hot(labels, 3), IndexError);
  CHECK_THROWS_AS(topk(x, 4), ValueError);
  CHECK_THROWS_AS(tril(labels), ValueError);
  CHECK_THROWS_AS(arange(0, 5, 0), ValueError);
  CHECK_THROWS_AS(arange(0, 5, -1), ValueError);
  CHECK_THROWS_AS(layer_norm(x, {2}), ValueError);
  CHECK_THROWS_AS(layer_norm(x, {3}, ones({2})), ValueError);
  CHECK_THROWS_AS(rms_norm(x, {3}, ones({3}, float64)), TypeError);
  CHECK_THROWS_AS(group_norm(x, 2), ValueError);
  CHECK_THROWS_AS(instance_norm(x.unsqueeze(2)), ValueError);
  CHECK_THROWS_AS(scaled_dot_product_attention(x, x.t(), x), ValueError);
  CHECK_THROWS_AS(scaled_dot_product_attention(x, x, x, {.attn_mask = ones({4, 2, 2})}),
                  ValueError);
}
