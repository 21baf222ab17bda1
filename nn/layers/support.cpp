#include <cmath>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {

int64_t positive(std::string_view layer, const char* argument, int64_t count) {
  STEPGRAD_CHECK(count > 0, ValueError, "{}: got {} {}, expected 1 or more", layer, argument,
                 count);
  return count;
}

double probability(std::string_view layer, const char* argument, double p) {
  STEPGRAD_CHECK(p >= 0 && p <= 1, ValueError, "{}: got {} = {}, expected 0 to 1", layer, argument,
                 p);
  return p;
}

Tensor uniform_for_fan_in(const Shape& shape, int64_t fan_in) {
  const Unobserved unobserved;
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return uniform_(empty(shape), -bound, bound);
}

std::string python_float(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string python_tuple(const Shape& values) {
  const std::string list = to_string(values);
  return fmt::format("({}{})", list.substr(1, list.size() - 2), values.size() == 1 ? "," : "");
}

std::string python_sizes(const Sizes& sizes) {
  return sizes.size() == 1 ? std::to_string(sizes[0]) : python_tuple(sizes);
}

}  // namespace stepgrad::nn
