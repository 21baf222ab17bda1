#include "support/fixture.hpp"

#include <stepgrad/core/autograd/grad_mode.hpp>
#include <stepgrad/core/io/safetensors.hpp>
#include <stepgrad/core/ops/creation.hpp>

namespace stepgrad::testing {
namespace {

const TensorMap& load_once(const std::string& area) {
  static std::map<std::string, TensorMap> loaded;
  TensorMap& tensors = loaded[area];
  if (tensors.empty()) tensors = load_safetensors("fixtures/" + area + ".safetensors").tensors;
  return tensors;
}

void check_result(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (!is_floating_point(expected.dtype())) return check_equal(actual, expected);
  check_close(actual, expected, tolerance.rtol, tolerance.atol);
  CHECK(std::string(to_string(actual.dtype())) == to_string(expected.dtype()));
}

void check_case(const TensorMap& stored, FunctionRef<Tensor(const Inputs&)> function,
                Tolerance tolerance, Arrangement arrangement) {
  const auto numbered = [](const char* stem, size_t i) { return stem + std::to_string(i); };
  Inputs inputs;
  for (size_t i = 0; stored.contains(numbered("input", i)); ++i) {
    inputs.push_back(arranged(stored.at(numbered("input", i)), arrangement));
    if (stored.contains(numbered("grad", i))) inputs.back().requires_grad_();
  }
  const Tensor output = function(inputs);
  check_result(output, stored.at("output"), tolerance);
  if (!stored.contains("upstream")) return;

  output.backward(arranged(stored.at("upstream"), arrangement));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!stored.contains(numbered("grad", i))) continue;
    INFO("gradient of input " << i);
    check_result(inputs[i].grad(), stored.at(numbered("grad", i)), tolerance);
  }
}

}  // namespace

Tensor arranged(const Tensor& x, Arrangement arrangement) {
  const NoGrad no_grad;
  Shape order = memory_order(x.dim(), MemoryFormat::contiguous);
  if (arrangement == Arrangement::permuted && x.dim() >= 2)
    order = x.dim() == 2 ? Shape{1, 0} : memory_order(x.dim(), MemoryFormat::channels_last);
  if (arrangement != Arrangement::gapped || x.dim() == max_rank)
    return empty_in_order(x.shape(), order, x.dtype()).copy_(x);
  Shape doubled = x.shape();
  doubled.push_back(2);
  return full(doubled, 77, x.dtype()).select(-1, 1).copy_(x).detach();
}

Fixture::Fixture(const std::string& area) : tensors_(load_once(area)) {}

Tensor Fixture::operator[](const std::string& name) const { return tensors_.at(name).clone(); }

void Fixture::check(const std::string& name, FunctionRef<Tensor(const Inputs&)> function,
                    Tolerance tolerance) const {
  INFO("case " << name);
  const TensorMap stored = tensors_.under(name + "/");
  REQUIRE(stored.contains("output"));
  on_every_isa([&] {
    for (const auto& [label, arrangement] : {std::pair{"contiguous", Arrangement::contiguous},
                                             {"permuted", Arrangement::permuted},
                                             {"gapped", Arrangement::gapped}}) {
      INFO(label << " inputs");
      check_case(stored, function, tolerance, arrangement);
    }
  });
}

}  // namespace stepgrad::testing
