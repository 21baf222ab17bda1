#include <cfloat>
#include <cmath>
#include <stepgrad/core.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

TEST_CASE("dtypes know their sizes and limits") {
  CHECK(ones({2, 3}, int16).nbytes() == 12);
  CHECK((iinfo(int8).min == -128 && iinfo(int8).max == 127 && iinfo(uint8).max == 255));
  CHECK(
      (iinfo(int64).min == INT64_MIN && iinfo(int32).max == INT32_MAX && iinfo(int16).bits == 16));
  CHECK((finfo(float32).eps == FLT_EPSILON && finfo(float64).min == -DBL_MAX));
  CHECK(promote_types(uint8, int8) == int16);
  CHECK(promote_types(int64, float32) == float32);
  CHECK_THROWS_AS(iinfo(float32), TypeError);
  CHECK_THROWS_AS(finfo(bool_), TypeError);
}

TEST_CASE("conversion truncates, and is defined for every float") {
  check_equal(tensor({-1.9, 2.9, NAN, 1e30, -INFINITY}).to(int64),
              tensor({-1, 2, 0, INT64_MAX, INT64_MIN}));
  check_equal(tensor({0.0, 0.1, NAN}).to(bool_), tensor({false, true, true}));
  CHECK(tensor({INT64_MAX}).item<int64_t>() == INT64_MAX);
}

TEST_CASE("a number widens a tensor only to a higher kind") {
  CHECK((ones({}, int16) + 1).dtype() == int16);
  CHECK((ones({}) * 0.1).dtype() == float32);
  CHECK((ones({2}, bool_) + 1).dtype() == int64);
  CHECK((ones({2}, float64) * 0.1)[0].item() == 0.1);
  check_equal(tensor({100}, uint8) < 300, tensor({true}));
}

TEST_CASE("views share memory, and clones do not") {
  const Tensor x = arange(6).reshape({2, 3});
  const Tensor copy = x.clone();
  x.t()[{Slice{0, 3, 2}, 1}].fill_(-1);
  check_equal(x.flatten(), tensor({0, 1, 2, -1, 4, -1}));
  check_equal(copy.flatten(), arange(6));
  CHECK(x.view({3, 2}).raw_data() == x.raw_data());
  CHECK(x.contiguous().id() == x.id());
  CHECK(x.slice(1, {5, 9}).shape() == Shape{2, 0});
}

TEST_CASE("reshape keeps row-major order from any layout") {
  manual_seed(0);
  const std::vector<Shape> shapes{{24},      {2, 12},      {4, 1, 6}, {3, 8},
                                  {2, 3, 4}, {2, 2, 3, 2}, {1, 24, 1}};
  for (const Shape& from : shapes) {
    for (const auto arrangement : {Arrangement::permuted, Arrangement::gapped}) {
      const Tensor x = arranged(arange(24).reshape(from), arrangement);
      for (const Shape& to : shapes) CHECK(x.reshape(to).to_vector() == arange(24).to_vector());
    }
  }
  check_equal(arange(2).unsqueeze(1).expand({2, 2}).flatten(), tensor({0, 0, 1, 1}));
}

TEST_CASE("views refuse what they cannot do") {
  const Tensor x = ones({2, 3});
  CHECK_THROWS_WITH(x.t().view({6}), mentions("use reshape"));
  CHECK_THROWS_AS(x.reshape({4, -1}), ValueError);
  CHECK_THROWS_AS(x.reshape({-1, -1}), ValueError);
  CHECK_THROWS_AS(x.permute({0, 0}), ValueError);
  CHECK_THROWS_AS(x.expand({4, 3}), ValueError);
  CHECK_THROWS_AS(x[2], IndexError);
  CHECK_THROWS_AS(x.narrow(1, 2, 2), IndexError);
  CHECK_THROWS_AS(x.slice(0, {0, 2, -1}), ValueError);
  CHECK_THROWS_AS(x.item(), ValueError);
  CHECK_THROWS_AS(x.data<double>(), TypeError);
  CHECK_THROWS_AS(zeros({-1}), ValueError);
  CHECK_THROWS_AS(zeros({1 << 30, 1 << 30, 1 << 30}), ValueError);
  CHECK_THROWS_AS(ones({1}).expand({3}).fill_(2), ValueError);
}

TEST_CASE("writes in place read overlapping sources first") {
  const Tensor x = arange(2000.0);
  x.slice(0, {1}).copy_(x.slice(0, {0, -1}));
  check_equal(x.slice(0, {1}), arange(1999.0));
  const Tensor y = arange(2000.0);
  y.slice(0, {1}) -= y.slice(0, {0, -1});
  check_equal(y.slice(0, {1}), ones({1999}));
}

TEST_CASE("compound assignment writes into the tensor's memory") {
  const Tensor x = ones({2, 3});
  const Tensor column = x.select(1, 1);
  x += tensor({1, 2, 3});
  column *= 4;
  x /= 2;
  check_equal(x[1], tensor({1.0, 6.0, 2.0}));
  CHECK_THROWS_AS(column += x, ValueError);
  CHECK_THROWS_AS(ones({2}, int32) /= 2, TypeError);
  CHECK_THROWS_AS(ones({2}, int32) += 0.5, TypeError);
  check_equal(column, tensor({6.0, 6.0}));
}

TEST_CASE("from_blob adopts memory and keeps its owner alive") {
  auto values = std::make_shared<std::vector<float>>(std::vector<float>{1, 2, 3, 4, 5, 6});
  const std::weak_ptr<void> watch = values;
  Tensor row = from_blob(values->data(), {2, 3}, float32, Shape{1, 2}, values)[1];
  row *= 10;
  CHECK(*values == std::vector<float>{1, 20, 3, 40, 5, 60});
  values.reset();
  CHECK(!watch.expired());
  row = {};
  CHECK(watch.expired());
  CHECK_THROWS_AS(from_blob(nullptr, {1}, float32), ValueError);
}

TEST_CASE("a repeated step asks the system for no memory, and leaks none") {
  const auto step = [] {
    const Tensor x = randn({100, 100}).requires_grad_();
    sum(softmax(exp(x) * x, 1)).backward();
  };
  step();
  const MemoryStats before = memory_stats();
  step();
  CHECK(memory_stats().bytes_in_use == before.bytes_in_use);
  // Under AddressSanitizer nothing is cached.
  if (before.bytes_cached > 0)
    CHECK(memory_stats().system_allocations == before.system_allocations);
  empty_cache();
  CHECK(memory_stats().bytes_cached == 0);
}

TEST_CASE("the common reductions are methods too") {
  const Tensor x = tensor({1.0, 5.0, 3.0, -1.0}).reshape({2, 2});
  check_equal(x.sum(0), tensor({4.0, 4.0}));
  check_equal(x.argmax(1), tensor({1, 0}));
  CHECK(x.mean().item() == 2);
  CHECK(x.max().item() == 5);
  CHECK(x.min().item() == -1);
}
