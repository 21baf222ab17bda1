#include <algorithm>
#include <bit>
#include <cmath>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/integer/normalize.hpp>
#include <stepgrad/quant/integer/requantizer.hpp>
#include <stepgrad/quant/integer/step.hpp>

namespace stepgrad::quant::integer {
namespace {

int64_t floor_sqrt(int64_t value) {
  auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(value)));
  while (root * root > value) --root;
  while ((root + 1) * (root + 1) <= value) ++root;
  return root;
}

void normalize_group(const Normalize& op, const uint8_t* __restrict codes,
                     int32_t* __restrict sums) {
  const int64_t n = op.group_size;
  int64_t total = 0;
  int64_t squares = 0;
  for (int64_t first = 0; first < n; first += 32'768) {  // Narrow sums vectorize better.
    uint32_t some = 0;
    uint32_t some_squares = 0;
    for (int64_t i = first; i < std::min(n, first + 32'768); ++i) {
      some += codes[i];
      some_squares += codes[i] * codes[i];
    }
    total += some;
    squares += some_squares;
  }
  const int64_t spread = n * squares - total * total;
  const int64_t wide =
      (op.variance_shift >= 0 ? spread << op.variance_shift : spread >> -op.variance_shift) +
      op.epsilon;
  const int t = (62 - static_cast<int>(std::bit_width(static_cast<uint64_t>(wide)))) / 2;
  const int64_t reciprocal = (int64_t{1} << 60) / floor_sqrt(wide << (2 * t));
  const int shift = std::clamp(60 - op.variance_shift / 2 - t - op.fraction_bits, 1, 62);
  const int64_t slope = n * reciprocal;
  const int64_t intercept = (int64_t{1} << (shift - 1)) - total * reciprocal;
  for (int64_t i = 0; i < n; ++i)
    sums[i] = static_cast<int32_t>((codes[i] * slope + intercept) >> shift);
}

}  // namespace

std::pair<Normalize, RealMap> plan_normalize(const Value& input, int64_t group_size, double eps) {
  STEPGRAD_CHECK(
      group_size >= 1 && group_size <= max_normalized_group && eps >= 0, ValueError,
      "normalization: got groups of {} and eps {}, expected 1 to {} elements and eps >= 0",
      group_size, eps, max_normalized_group);
  const auto n = static_cast<double>(group_size);
  const double epsilon = n * n * eps / (static_cast<double>(input.scale) * input.scale);
  const double largest = n * n * 128 * 128 + epsilon;
  Normalize op{group_size, std::max((60 - std::ilogb(largest)) & ~1, -62), 1, 0, {}};
  op.epsilon = static_cast<int64_t>(
      std::clamp(std::nearbyint(std::ldexp(epsilon, op.variance_shift)), 1.0, 0x1p61));
  op.fraction_bits = std::min(22, 29 - std::ilogb(std::sqrt(n)));  // No result exceeds sqrt(n).
  const double one = std::ldexp(1.0, op.fraction_bits);
  return {op, RealMap(1 / one, std::sqrt(n) * one + 2)};
}

Step make_step(const Normalize& op, const Ports& ports) {
  return [op, ports, requantizer = Requantizer(op.requantization, ports.output)](
             const std::vector<Tensor>& x, int64_t batch) {
    Tensor result = ports.new_output(batch);
    void* codes = result.mutable_raw_data();
    const auto* input = x[0].data<uint8_t>();
    const int64_t n = op.group_size;
    parallel_for(result.numel() / n, 8 * n, [&](int64_t begin, int64_t end) {
      std::vector<int32_t> sums(n);
      for (int64_t group = begin; group < end; ++group) {
        normalize_group(op, input + group * n, sums.data());
        requantizer.run(sums.data(), group * n, n, codes);
      }
    });
    return result;
  };
}

Tensor normalize_codes(const Tensor& codes, Value input, int64_t group_size, double eps,
                       const Tensor& weight, const Tensor& bias, Value output) {
  const Unobserved unobserved;
  input.shape = output.shape = codes.shape();
  input.order = output.order = memory_order(codes.dim(), MemoryFormat::contiguous);
  const Ports ports{{input}, output};
  const auto requantization = [&](RealMap map) {
    map.then_affine(weight, bias);
    return map.requantization(output);
  };
  if (group_size == 0) {
    return make_step(Sum{{1}, requantization({input.scale, largest_magnitude(input)})}, ports)(
        {codes.contiguous()}, 1);
  }
  auto [op, map] = plan_normalize(input, group_size, eps);
  op.requantization = requantization(map);
  return make_step(op, ports)({codes.contiguous()}, 1);
}

}  // namespace stepgrad::quant::integer
