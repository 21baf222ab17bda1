#include <stepgrad/quant.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

TEST_CASE("packed words equal diffq's") {
  const Fixture fixture("toolkit");
  const int nbits = GENERATE(1, 3, 8, 15);
  const DType word = GENERATE(uint8, int16, int32, int64);
  const std::string stem = "pack/" + std::to_string(nbits) + "/";
  const Tensor values = fixture[stem + "values"];
  on_every_isa([&] {
    check_equal(quant::pack(values, nbits, word), fixture[stem + to_string(word)]);
    check_equal(quant::unpack(fixture[stem + to_string(word)], values.numel()), values);
  });
}

TEST_CASE("bit j of word [b, g] is bit b of value j * G + g") {
  check_equal(quant::pack(tensor({1, 2, 3}), 2, uint8), tensor({5, 6}, uint8).reshape({2, 1}));
  const Tensor values = randint(0, 32, {64 * 300 - 7});
  const auto plain = values.to_vector<int64_t>();
  std::vector<int64_t> words(size_t{5} * 300);
  for (size_t i = 0; i < plain.size(); ++i) {
    for (size_t b = 0; b < 5; ++b) words[b * 300 + i % 300] |= (plain[i] >> b & 1) << (i / 300);
  }
  on_every_isa([&] {
    check_equal(quant::pack(values, 5, int64), tensor(words).reshape({5, 300}));
  });
}

TEST_CASE("unpacking undoes packing, for any length, width, dtype and thread count") {
  manual_seed(1);
  for (int trial = 0; trial < 120; ++trial) {
    const int nbits = 1 + trial % 15;
    const DType word = std::array{uint8, int16, int32, int64}[trial % 4];
    const DType dtype = nbits <= 7 ? std::array{uint8, int8, int32}[trial / 15 % 3] : int16;
    const auto length = randint(0, trial % 7 == 0 ? 300'000 : 3000, {}).item<int64_t>();
    CAPTURE(nbits, length, word, dtype);
    const Tensor values = randint(0, 1 << nbits, {length, 2}).to(dtype).select(1, 0);
    on_every_isa([&] {
      with_threads(1 + trial % 3, [&] {
        const Tensor packed = quant::pack(values, nbits, word);
        const Tensor all = quant::unpack(packed);
        REQUIRE(equal(all, pad(values.to(int16), {0, all.numel() - length})));
        REQUIRE(equal(quant::unpack(packed, length / 20), all.narrow(0, 0, length / 20)));
      });
    });
  }
}

TEST_CASE("nbits = 0 picks the fewest planes") {
  CHECK(quant::pack(tensor({3})).size(0) == 2);
  CHECK(quant::pack(tensor({4})).size(0) == 3);
  CHECK(quant::pack(zeros({20}, int16)).shape() == Shape{0, 2});
  check_equal(quant::unpack(quant::pack(zeros({20}, int16)), 20), zeros({20}, int16));
  CHECK(quant::unpack(quant::pack(zeros({0}, uint8), 3)).numel() == 0);
}

TEST_CASE("packing refuses what it would lose") {
  CHECK_THROWS_WITH(quant::pack(tensor({1, 4}, uint8), 2),
                    mentions("1 to 4") && mentions("2 bits"));
  CHECK_THROWS_WITH(quant::pack(tensor({-1}, int8), 15), mentions("-1"));
  CHECK_THROWS_WITH(quant::pack(tensor({65'537}), 4), mentions("65537"));
  CHECK_THROWS_AS(quant::pack(tensor({32'768})), ValueError);
  CHECK_THROWS_AS(quant::pack(tensor({1}), 16), ValueError);
  CHECK_THROWS_AS(quant::pack(tensor({1.0})), TypeError);
  CHECK_THROWS_AS(quant::pack(tensor({1}), 1, float32), TypeError);
  CHECK_THROWS_WITH(quant::unpack(zeros({2, 1}, uint8), 9), mentions("length 9"));
  CHECK_THROWS_AS(quant::unpack(zeros({16, 1}, uint8)), ValueError);
}
