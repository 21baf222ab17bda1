// Grids with a code stride of 2, from rounding to the integer model and its file.
#include <stepgrad/quant.hpp>

#include "support/c_trial.hpp"
#include "support/scratch.hpp"
#include "support/testing.hpp"
#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

Grid odd_grid(int bits, double scale) {
  return {full({1}, scale), zeros({1}), CodeRange::odd_bits(bits)};
}

/// Every weight and activation is -1 or 1.
PrepareOptions signs_only() {
  return {.weight_bits = 1,
          .activation_bits = 1,
          .input_bits = 1,
          .weight_quantizer = binary({.scaling = Scaling::none})};
}

Tensor sign_of(const Tensor& x) { return where(x >= 0, 1.0, -1.0).to(float32); }

}  // namespace

TEST_CASE("odd ranges count their codes, and not the gaps") {
  CHECK(CodeRange::odd_bits(1) == CodeRange{-1, 1, 2});
  CHECK(CodeRange::odd_bits(3).levels() == 8);
  for (int bits = 1; bits <= 7; ++bits) CHECK(CodeRange::odd_bits(bits).bits() == bits);
  CHECK(to_string(CodeRange::odd_bits(2)) == "odd [-3, 3]");
  CHECK_THROWS_WITH(CodeRange::odd_bits(8), mentions("1 to 7"));
  for (const CodeRange range : {CodeRange{-2, 2, 2}, {-1, 3, 2}, {-3, 3, 3}, {-1, 1, 0}})
    CHECK_THROWS_WITH(range.checked(), mentions("code stride"));
  CHECK_THROWS_WITH(fake_quantize(ones({2}), {ones({1}), ones({1}), CodeRange::odd_bits(2)}),
                    mentions("zero point 1"));
}

TEST_CASE("values go to the nearest odd code, and up on a tie") {
  const Tensor x = tensor({-1e30, -2.001, -2.0, -1e-30, -0.0, 0.0, 1.999, 2.0, 4.0, 1e30});
  const Tensor expected = tensor({-3, -3, -1, -1, 1, 1, 1, 3, 3, 3});
  const Grid grid = odd_grid(2, 0.25);
  on_every_isa([&] {
    check_equal(quantize(x / 4, grid), expected.to(int8));
    check_equal(fake_quantize(x / 4, grid), expected / 4);
    check_equal(dequantize(expected, grid), expected / 4);
    const Unfused unfused;
    check_equal(fake_quantize(x / 4, grid), expected / 4);
  });
  CHECK(codes_of(fake_quantize(x, grid))->stride == 2);
}

TEST_CASE("an odd grid has the straight-through gradients") {
  const Tensor x = tensor({-4.5, -3.5, 0.25, 2.5, 4.5}).requires_grad_();
  const Grid grid = odd_grid(2, 1);
  grid.scale.requires_grad_();
  fake_quantize(x, grid).backward(tensor({1.0, 2.0, 3.0, 4.0, 5.0}));
  check_equal(x.grad(), tensor({0.0, 2.0, 3.0, 4.0, 0.0}));
  check_close(grid.scale.grad(), tensor({-3 + 2 * 0.5 + 3 * 0.75 + 4 * 0.5 + 5 * 3}));
}

TEST_CASE("a sum of exactly 0 has the sign +1 in the integer model") {
  manual_seed(0);
  auto model =
      nn::sequential(nn::Linear(6, 70, {.bias = false}), nn::Linear(70, 3, {.bias = false}));
  const Tensor x = randint(-1, 2, {32, 6}).to(float32);
  const Tensor sums = matmul(sign_of(x), sign_of(model.parameters()[0]).t());
  const Tensor expected = matmul(sign_of(sums), sign_of(model.parameters()[1]).t());
  REQUIRE(sum(sums == 0).item() > 500);
  const IntegerModel integer = converted(model, x, signs_only());
  on_every_isa([&] {
    check_equal(model.train()(x), expected);
    check_equal(model.eval()(x), expected);
    check_equal(integer(x), expected);
  });
}

TEST_CASE("padding and ReLU bring a true 0 among signs") {
  Lambda model([](const Tensor& x, const nn::ModuleList& /*parts*/) {
    const Tensor signs = fake_quantize(x, odd_grid(1, 1));
    return pad(relu(pad(signs, {1, 0})), {0, 1});
  });
  auto whole = nn::sequential(nn::Linear(1, 2), std::move(model));
  const Tensor x = randn({8, 1});
  const Tensor y = converted(whole, x)(x);
  check_equal(y, whole.train()(x));
  check_equal(y.narrow(1, 0, 1), zeros({8, 1}));
}

TEST_CASE("binary weights take one bit each in the file and in C") {
  nn::Linear model(400, 200, {.bias = false});
  const Tensor x = randn({4, 400});
  const IntegerModel integer = converted(model, x, signs_only());
  constexpr int64_t packed = int64_t{400} * 200 / 8, constants = int64_t{200} * 13;
  CHECK(integer.file_size() < packed + constants + 1000);
  const std::string header = to_c(integer, "m", {.inputs = {CInput::codes}}).header;
  const std::string macro = "#define M_CONSTANT_BYTES ";
  CHECK(std::stoll(header.substr(header.find(macro) + macro.size())) < packed + constants + 1500);
  CHECK_THAT(integer::to_string(integer.program()), mentions("1-bit weight"));
}

TEST_CASE("a program whose codes fall in the gaps is refused") {
  nn::Linear model(4, 2);
  const integer::Program good = converted(model, randn({4, 4}), signs_only()).program();
  integer::Program bad = good;
  Codes& weight = std::get<integer::Product>(bad.layers[1].operation).weight;
  weight.bytes = ones_like(weight.bytes);
  CHECK_THROWS_WITH(IntegerModel(bad), mentions("every other one"));
  bad = good;
  bad.values[bad.layers[0].output].stride = 0;
  CHECK_THROWS_WITH(IntegerModel(bad), mentions("stride 0"));
}

TEST_CASE("AdaRound chooses between the two odd codes around each weight") {
  const Tensor weight = tensor({-3.5, -2.5, -0.5, 0.5, 1.5, 3.5});
  AdaRoundFakeQuantize quantizer(weight, odd_grid(2, 1));
  check_close(quantizer(weight), clamp(weight, -3, 3), 0, 1e-5);
  check_equal(quantizer.eval()(weight), tensor({-3.0, -3.0, -1.0, 1.0, 1.0, 3.0}));
}
