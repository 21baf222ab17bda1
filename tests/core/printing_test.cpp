#include <sstream>
#include <stepgrad/core.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

TEST_CASE("tensors print as PyTorch prints them") {
  const Fixture fixture("ops");
  const TensorMap cases = fixture.tensors().under("print/");
  REQUIRE(!cases.empty());
  for (const auto& [name, x] : cases) {
    const auto text = fixture["text/" + name].to_vector<uint8_t>();
    CHECK(to_string(x) == std::string(text.begin(), text.end()));
  }
}

TEST_CASE("printing adds what the values do not show") {
  CHECK(to_string(tensor({1, 2}, int8)) == "tensor([1, 2], dtype=int8)");
  CHECK(to_string(zeros({0, 3}, int64)) == "tensor([], size=[0, 3], dtype=int64)");
  const Tensor x = ones({1}).requires_grad_();
  std::ostringstream stream;
  stream << x << ' ' << x * 2 << ' ' << x.grad() << ' ' << x.shape() << ' ' << x.dtype();
  CHECK(stream.str() ==
        "tensor([1.], requires_grad=True) tensor([2.], grad_fn=<mul>) None [1] float32");
}
