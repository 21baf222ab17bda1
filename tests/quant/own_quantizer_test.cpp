#include "support/own_quantizer.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "support/small_task.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

std::string text_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace

TEST_CASE("the manual's own quantizer is the tested one, and takes at most 30 lines") {
  const std::string header = text_of("support/own_quantizer.hpp");
  const size_t begin = header.find('\n', header.find("// begin example")) + 1;
  const std::string example = header.substr(begin, header.find("// end example") - begin);
  CHECK(example.starts_with("struct Ewgs"));
  CHECK(std::count(example.begin(), example.end(), '\n') <= 30);
  CHECK_THAT(text_of("../docs/research.md"), mentions(example));
}

TEST_CASE("a user's quantizer has its own gradient and learns its state") {
  Ewgs quantizer({4, {3}});
  quantizer.enable_observer(false);  // The step stays 1.
  const Tensor x = tensor({0.25, 1.75, 20.0}).requires_grad_();
  quantizer(x).backward(tensor({1.0, 2.0, 1.0}));
  check_close(x.grad(), tensor({1.05, 1.9, 0.0}));
  CHECK(quantizer.log_step->grad().item() == Approx(1.05 * -0.25 + 1.9 * 0.25 + 3.6 * 7));
}

TEST_CASE("a user's quantizer works with prepare, checkpoints and convert") {
  const SmallTask task;
  const auto ewgs = [](const quant::Target& target) { return Ewgs(target); };
  auto model = task.check_trains_and_resumes({.weight_bits = 3,
                                              .activation_bits = 4,
                                              .weight_quantizer = ewgs,
                                              .activation_quantizer = ewgs});
  for (const quant::Quantized& entry : quant::quantized_tensors(model))
    CHECK(entry.quantizer.as<Ewgs>()->log_step->grad().defined());
  const quant::IntegerModel integer = quant::convert(model);
  CHECK(integer.float_parts().empty());
  check_equal(integer(task.x), model(task.x));
}

TEST_CASE("a soft function may give a user's quantizer its gradient, and it still converts") {
  struct Soft : Ewgs {
    using Ewgs::Ewgs;
    Tensor apply(const Tensor& x) override {
      return straight_through(tanh(x / 4) * 4, quant::fake_quantize(x, grid()));
    }
  };
  const SmallTask task;
  const auto soft = [](const quant::Target& target) { return Soft(target); };
  auto model =
      task.check_trains_and_resumes({.weight_quantizer = soft, .activation_quantizer = soft});
  check_equal(quant::convert(model)(task.x), model(task.x));
}
