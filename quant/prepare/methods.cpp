#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant.hpp>

namespace stepgrad::quant {
namespace {

Method in_format(const char* name, const char* description, const Format& format) {
  const auto recipe = [format](const Target& target) {
    return target.bits == format.bits() ? simulated(format)(target) : recommended(target);
  };
  return {name, description, recipe, recipe, format.bits(), false};
}

}  // namespace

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
      {"dampening", "a loss term pulls weights towards their levels",
       oscillation_control({.dampening = 0.01}), recommended},
      {"freezing", "weights that oscillate between levels keep one",
       oscillation_control({.freezing = true}), recommended},
      {"diffq", "each weight tensor learns its width, up to 8 bits",
       diffq({.size_penalty = 1, .max_bits = 8, .speed = 10}), recommended},
      in_format("fp8", "simulated E4M3 floats", fp8_e4m3()),
      in_format("fp8-e5m2", "simulated E5M2 floats", fp8_e5m2()),
      in_format("fp4", "simulated E2M1 floats, with a power of two for each 32 (MXFP4)", mxfp4()),
      in_format("nf4", "simulated normal quantiles, with a scale for each 64", nf4()),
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
