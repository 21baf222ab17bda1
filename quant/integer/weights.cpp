#include <cstdlib>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/integer/real_map.hpp>
#include <stepgrad/quant/integer/weights.hpp>

namespace stepgrad::quant::integer {

Tensor weight_codes(const Layer& layer) {
  const Codes* weight = layer.weight();
  STEPGRAD_CHECK(weight != nullptr, ValueError,
                 "weight_codes: '{}' is a {} layer, expected a product or an embedding", layer.name,
                 layer.kind());
  const Unobserved unobserved;
  Shape channels = Shape::filled(weight->bytes.dim(), 1);
  channels[weight->axis.value_or(0)] = std::ssize(weight->zero);
  return weight->bytes.to(int16) - tensor(weight->zero).to(int16).reshape(channels);
}

std::vector<double> largest_sums(const Product& product, const Value& input) {
  const Codes& weight = product.weight;
  const Shape& shape = weight.bytes.shape();
  const bool transposed = product.transposed;
  const int64_t groups = product.options.groups;
  // A run of weights in memory belongs to one output channel.
  const int64_t run = shape.slice(transposed ? 2 : 1, shape.size()).numel();
  const auto* bytes = weight.bytes.data<uint8_t>();
  std::vector<double> largest(transposed ? shape[1] * groups : shape[0]);
  for (int64_t i = 0; i * run < shape.numel(); ++i) {
    const int64_t channel =
        transposed ? i / shape[1] / (shape[0] / groups) * shape[1] + i % shape[1] : i;
    const int32_t zero = weight.zero[channel % weight.zero.size()];
    int64_t mass = 0;
    for (int64_t j = 0; j < run; ++j) mass += std::abs(bytes[i * run + j] - zero);
    largest[channel] += static_cast<double>(mass) * largest_magnitude(input);
  }
  return largest;
}

}  // namespace stepgrad::quant::integer
