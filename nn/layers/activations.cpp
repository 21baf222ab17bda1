#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/activations.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {

GELU::GELU(std::string approximate) : approximate(std::move(approximate)) {
  STEPGRAD_CHECK(this->approximate == "none" || this->approximate == "tanh", ValueError,
                 "GELU: got approximate '{}', expected 'none' or 'tanh'", this->approximate);
}

std::string LeakyReLU::extra_repr() const {
  return "negative_slope=" + python_float(negative_slope);
}

Hardtanh::Hardtanh(double min_val, double max_val) : min_val(min_val), max_val(max_val) {
  STEPGRAD_CHECK(min_val < max_val, ValueError,
                 "Hardtanh: got bounds {} and {}, expected min_val < max_val", min_val, max_val);
}

std::string Hardtanh::extra_repr() const {
  return fmt::format("min_val={}, max_val={}", python_float(min_val), python_float(max_val));
}

}  // namespace stepgrad::nn
