#include <cmath>
#include <stepgrad/core.hpp>
#include <stepgrad/core/kernels/random.hpp>
#include <thread>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

/// Kolmogorov and Smirnov's test that `sample` is uniform on [0, 1], at the 0.1% level.
bool looks_uniform(const Tensor& sample) {
  const int64_t n = sample.numel();
  const Tensor distance = abs(sort(sample.to(float64)).values - linspace(0, 1, n, float64));
  return max(distance).item() < 1.95 / std::sqrt(n);
}

}  // namespace

TEST_CASE("the stream is Threefry-2x32-20") {
  on_every_isa([] {  // The known answers published with Random123.
    std::array<uint32_t, random_block> words{};
    const auto at = [&](uint64_t key, uint64_t counter) {
      kernels<RandomKernels>().bits(words.data(), key, counter / 16, 1);
      return std::array{words[counter % 16], words[16 + counter % 16]};
    };
    CHECK(at(0, 0) == std::array<uint32_t, 2>{0x6b200159, 0x99ba4efe});
    CHECK(at(~0ULL, ~0ULL) == std::array<uint32_t, 2>{0x1cb996fc, 0xbb002be7});
    CHECK(at(0x0370734413198a2e, 0x85a308d3243f6a88) ==
          std::array<uint32_t, 2>{0xc4923a9c, 0x483df7a0});
  });
}

TEST_CASE("a seed gives the same bits on any instruction set and thread count") {
  const auto draw = [] {
    manual_seed(7);
    return cat({rand({50'001}), randn({50'001}), randn({99}, float64), randint(-5, 5, {99}),
                randperm(99), bernoulli(full({99}, 0.3)), normal_(empty({99}), 1, 2)});
  };
  const Tensor expected = draw();
  on_every_isa([&] {
    for (const int threads : {1, 2, 4})
      with_threads(threads, [&] { CHECK(equal(draw(), expected)); });
  });
}

TEST_CASE("samples follow their distributions") {
  manual_seed(1);
  constexpr int64_t n = 100'000;
  for (const DType dtype : {float32, float64}) {
    CHECK(looks_uniform(rand({n}, dtype)));
    CHECK(looks_uniform((uniform_(empty({n}, dtype), -3, 5) + 3) / 8));
    const Tensor normal = (normal_(empty({n}, dtype), 2, 3) - 2) / 3;
    CHECK(looks_uniform((1 + erf(normal / std::sqrt(2))) / 2));
    CHECK(mean(pow(normal, 4)).item() == Approx(3).margin(0.15));
    // Values 16 apart share their random words.
    const Tensor pair = roll(normal, 16);
    CHECK(mean(normal * pair).item() == Approx(0).margin(0.015));
    CHECK(mean(square(normal * pair)).item() == Approx(1).margin(0.05));
  }
  CHECK(mean(bernoulli(full({n}, 0.3))).item() == Approx(0.3).margin(0.006));
  check_close(sum(one_hot(randint(-2, 3, {n}) + 2), 0), full({5}, n / 5), 0.03);
}

TEST_CASE("randperm gives every order equally often") {
  manual_seed(2);
  check_equal(sort(randperm(1000)).values, arange(1000));
  std::map<std::vector<int64_t>, int> counts;
  for (int i = 0; i < 6000; ++i) ++counts[randperm(3).to_vector<int64_t>()];
  CHECK(counts.size() == 6);
  for (const auto& entry : counts) CHECK(std::abs(entry.second - 1000) < 120);
}

TEST_CASE("a generator resumes from its state, and leaves others alone") {
  manual_seed(3);
  Generator generator(~0ULL);
  const Tensor first = rand({5}, float32, generator);
  Generator resumed;
  resumed.set_state(generator.get_state());
  const Tensor second = rand({5}, float32, generator);
  CHECK(!equal(first, second));
  check_equal(rand({5}, float32, resumed), second);
  std::thread([] { manual_seed(99); }).join();
  check_equal(default_generator().get_state(), tensor({3, 0}));
}

TEST_CASE("initializers draw the same values in any memory order") {
  Generator a(4);
  Generator b(4);
  check_equal(uniform_(empty({2, 3, 4, 5}, float32, MemoryFormat::channels_last), 0, 1, a),
              uniform_(empty({2, 3, 4, 5}), 0, 1, b));
}

TEST_CASE("a refused draw leaves the generator as it was") {
  manual_seed(5);
  CHECK_THROWS_AS(rand({2}, int32), TypeError);
  CHECK_THROWS_AS(randint(3, 3, {2}), ValueError);
  CHECK_THROWS_AS(randint(0, 257, {2}, uint8), ValueError);
  CHECK_THROWS_AS(randint(0, 3, {2}, bool_), ValueError);
  CHECK_THROWS_AS(randperm(-1), ValueError);
  CHECK_THROWS_AS(bernoulli(tensor({0.5, 1.5})), ValueError);
  CHECK_THROWS_AS(bernoulli(tensor({NAN})), ValueError);
  CHECK_THROWS_AS(uniform_(empty({2}), 1, 0), ValueError);
  CHECK_THROWS_AS(normal_(empty({2}), 0, -1), ValueError);
  CHECK_THROWS_AS(default_generator().set_state(zeros({2})), ValueError);
  check_equal(default_generator().get_state(), tensor({5, 0}));
}
