// The recipes, and the library's halves of the quantizers for few bits.
#include <stepgrad/quant.hpp>

#include "quant.hpp"

namespace stepgrad::python {
namespace {

using namespace quant;
using Name = const std::string&;

Surrogate surrogate_named(const std::string& name) {
  return choose<Surrogate>("surrogate", name,
                           {{"identity", Surrogate::identity},
                            {"clipped", Surrogate::clipped},
                            {"triangle", Surrogate::triangle},
                            {"tanh", Surrogate::tanh}});
}

SignOptions sign_options(const std::string& surrogate, const std::string& scaling, bool clip) {
  return {surrogate_named(surrogate),
          choose<Scaling>("scaling", scaling,
                          {{"none", Scaling::none},
                           {"per_tensor", Scaling::per_tensor},
                           {"per_channel", Scaling::per_channel}}),
          clip};
}

void bind_recipes(nb::module_& module) {
  const auto def_recipe = [&](const char* name, nn::Child<Quantizer> (*recipe)(const Target&),
                              const char* doc) { module.def(name, recipe, "target"_a, doc); };
  def_recipe("recommended", recommended,
             "The best recipe found for each width. It is the default.");
  def_recipe("observed", observed,
             "Weights follow their own extremes, and activations a moving average of theirs.");
  def_recipe(
      "learned", learned,
      "The grid starts where the first batch has the least squared error, and is then learned.");
  def_recipe("dynamic", dynamic, "For activations: a grid for each tensor as it arrives.");
  def_recipe("dynamic_per_row", dynamic_per_row,
             "For activations: a grid for each row, such as each token.");
  def_recipe("pact", pact, "What comes from a ReLU is clipped at a learned level.");
  def_recipe("dorefa", dorefa,
             "Weights go through tanh, and what comes from a ReLU is clipped at 1.");
  def_recipe("gaussian", gaussian, "Weights get the best odd grid for a normal distribution.");
  def_recipe("power_of_two", power_of_two, "Learned scales that are powers of two.");
  def_recipe("stochastic", stochastic, "Training rounds up or down at random.");
}

}  // namespace

void bind_methods(nb::module_ module, nb::module_ parts) {
  bind_recipes(module);
  parts.def("per_group", [](int64_t size, const Target& target) { return per_group(size)(target); })
      .def("methods", [] {
        nn::Named<std::string> described;
        for (const Method& method : methods())
          described.emplace_back(method.name, method.description);
        return described;
      });
  parts.def("pact", [](int bits) { return scripted(PactFakeQuantize(bits)); })
      .def("gaussian",
           [](int bits, int64_t axis) { return scripted(GaussianFakeQuantize(bits, axis)); })
      .def("dorefa", [](int bits) { return scripted(DorefaFakeQuantize(bits)); })
      .def("sign",
           [](bool has_zero, Name surrogate, Name scaling, bool clip, std::optional<int64_t> axis) {
             const SignOptions options = sign_options(surrogate, scaling, clip);
             return has_zero ? scripted(TernaryFakeQuantize(options, axis))
                             : scripted(BinaryFakeQuantize(options, axis));
           })
      .def("sign_for",
           [](bool has_zero, Name surrogate, Name scaling, bool clip, const Target& target) {
             return (has_zero ? ternary : binary)(sign_options(surrogate, scaling, clip))(target);
           })
      .def("with_surrogate", [](const Tensor& x, const Tensor& value, Name surrogate) {
        return with_surrogate(x, value, surrogate_named(surrogate));
      });
}

}  // namespace stepgrad::python
