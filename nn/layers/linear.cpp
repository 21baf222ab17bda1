#include <stepgrad/core/ops/matmul.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/linear.hpp>
#include <stepgrad/nn/layers/support.hpp>

namespace stepgrad::nn {

Linear::Linear(int64_t in_features, int64_t out_features, LinearOptions options)
    : in_features(positive("Linear", "in_features", in_features)),
      out_features(positive("Linear", "out_features", out_features)) {
  weight =
      register_parameter("weight", uniform_for_fan_in({out_features, in_features}, in_features));
  bias = register_parameter(
      "bias", options.bias ? uniform_for_fan_in({out_features}, in_features) : Tensor());
}

Tensor Linear::forward(const Tensor& x) { return linear(x, weight, bias); }

std::string Linear::extra_repr() const {
  return fmt::format("in_features={}, out_features={}, bias={}", in_features, out_features,
                     python_bool(bias->defined()));
}

}  // namespace stepgrad::nn
