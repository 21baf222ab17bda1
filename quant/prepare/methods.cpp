#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/methods/dorefa.hpp>
#include <stepgrad/quant/methods/gaussian.hpp>
#include <stepgrad/quant/methods/pact.hpp>
#include <stepgrad/quant/methods/power_of_two.hpp>
#include <stepgrad/quant/methods/sign.hpp>
#include <stepgrad/quant/methods/stochastic.hpp>
#include <stepgrad/quant/prepare/methods.hpp>

namespace stepgrad::quant {

const std::vector<Method>& methods() {
  static const std::vector<Method> all{
      {"recommended", "the best recipe found for each width", recommended, recommended},
      {"observed", "grids follow the extremes of the values", observed, observed},
      {"learned", "scales follow their gradients (LSQ)", learned, learned},
      {"binary", "the sign, times a scale for weights", binary(), binary(), 1},
      {"ternary", "-1, 0 or 1, times a scale for weights", ternary(), ternary(), 2},
      {"gaussian", "weights get the best odd grid for a normal distribution", gaussian, gaussian},
      {"pact", "activations are clipped at a learned level", recommended, pact},
      {"dorefa", "weights go through tanh, and activations are clipped at 1", dorefa, dorefa},
      {"power-of-two", "learned scales that are powers of two", power_of_two, power_of_two},
      {"stochastic", "training rounds weights up or down at random", stochastic, recommended},
  };
  return all;
}

std::vector<std::string> method_names() {
  std::vector<std::string> names;
  for (const Method& method : methods()) names.push_back(method.name);
  return names;
}

PrepareOptions options_for_method(std::string_view name, int weight_bits, int activation_bits) {
  std::string known;
  for (const Method& method : methods()) {
    known += " " + method.name;
    if (method.name != name) continue;
    const int bits = method.only_bits;
    STEPGRAD_CHECK(bits == 0 || weight_bits == bits || activation_bits == bits, ValueError,
                   "the method '{}' is for {}-bit tensors, but got {}-bit weights and {}-bit "
                   "activations; set one or both to {}",
                   name, bits, weight_bits, activation_bits, bits);
    return {.weight_bits = weight_bits,
            .activation_bits = activation_bits,
            .weight_quantizer = method.weight_quantizer,
            .activation_quantizer = method.activation_quantizer};
  }
  throw ValueError(fmt::format("got the method '{}', expected one of{}", name, known));
}

}  // namespace stepgrad::quant
