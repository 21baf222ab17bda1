#include <algorithm>
#include <bit>
#include <cmath>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/formats/format.hpp>
#include <stepgrad/quant/kernels/formats.hpp>

namespace stepgrad::quant {
namespace {

constexpr int max_format_bits = 8;

FormatRounding rounding_for(const Format& format) {
  format.bits();
  const std::vector<float>& values = format.values;
  FormatRounding rounding{values.data(), std::ssize(values), 0, 0, 0, false};
  if (format.mantissa_bits > 0) {
    const float least = *std::upper_bound(values.begin(), values.end(), 0.F);
    rounding.least_normal = std::ldexp(least, format.mantissa_bits);
    rounding.shifter = std::ldexp(1.5F, 23 - format.mantissa_bits);
  }
  if (format.scaling != BlockScaling::none)
    rounding.reach = std::max(-values.front(), values.back());
  rounding.power_of_two = format.scaling == BlockScaling::power_of_two;
  if (rounding.power_of_two) rounding.reach = std::ldexp(1.F, std::ilogb(rounding.reach));
  return rounding;
}

}  // namespace

Format Format::minifloat(int exponent_bits, int mantissa_bits, std::optional<float> max) {
  STEPGRAD_CHECK(
      exponent_bits >= 1 && mantissa_bits >= 1 && exponent_bits < max_format_bits - mantissa_bits,
      ValueError,
      "minifloat: got {} exponent and {} mantissa bits, expected at least 1 of each and at most 7 "
      "together",
      exponent_bits, mantissa_bits);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int unit = 1 << mantissa_bits;
  std::vector<float> values{0};
  for (int code = 1; code < unit << exponent_bits; ++code) {
    const int significand = code < unit ? code : unit + code % unit;
    const float value = std::ldexp(static_cast<float>(significand),
                                   std::max(code / unit, 1) - bias - mantissa_bits);
    if (!max || value <= *max) values.insert(values.end(), {value, -value});
  }
  std::sort(values.begin(), values.end());
  return {.name = fmt::format("E{}M{}", exponent_bits, mantissa_bits),
          .values = std::move(values),
          .mantissa_bits = mantissa_bits};
}

Format Format::scaled(BlockScaling new_scaling, int64_t new_block_size) const {
  return {name, values, new_scaling, new_block_size, mantissa_bits};
}

int Format::bits() const {
  const auto out_of_order = [](float a, float b) { return !(a < b); };
  STEPGRAD_CHECK(
      values.size() >= 2 && values.size() <= 1U << max_format_bits &&
          std::adjacent_find(values.begin(), values.end(), out_of_order) == values.end() &&
          std::isfinite(values.back() - values.front()),
      ValueError, "the format '{}' has {} values, expected 2 to 256 finite ones in ascending order",
      name, values.size());
  STEPGRAD_CHECK(block_size >= 0, ValueError,
                 "the format '{}' has block_size {}, expected 0 or more", name, block_size);
  STEPGRAD_CHECK(mantissa_bits == 0 ||
                     (mantissa_bits > 0 && mantissa_bits < max_format_bits && values.back() > 0),
                 ValueError,
                 "the format '{}' has {} mantissa bits; leave that at 0, or use Format::minifloat",
                 name, mantissa_bits);
  return static_cast<int>(std::bit_width(values.size() - 1));
}

Format fp8_e4m3() { return Format::minifloat(4, 3, 448); }
Format fp8_e5m2() { return Format::minifloat(5, 2, 57344); }
Format mxfp4() { return Format::minifloat(2, 1).scaled(BlockScaling::power_of_two, 32); }

Format nf4() {
  // The table of Dettmers et al. 2023.
  return {.name = "NF4",
          .values = {-1, -0.6961928010F, -0.5250730515F, -0.3949174881F, -0.2844413817F,
                     -0.1847734302F, -0.09105003625F, 0, 0.07958029956F, 0.1609302014F,
                     0.2461123019F, 0.3379152417F, 0.4407098293F, 0.5626170039F, 0.7229568362F, 1},
          .block_size = 64};
}

Tensor round_to_format(const Tensor& x, const Format& format) {
  STEPGRAD_CHECK(x.dtype() == float32, TypeError,
                 "round_to_format: got {}, expected float32; convert with to(float32)",
                 to_string(x.dtype()));
  const FormatRounding rounding = rounding_for(format);
  const Tensor values = [&] {
    const Unobserved unobserved;
    return tensor(format.values);
  }();
  Op op("round_to_format", {x, values},
        {{"scaling", static_cast<int>(format.scaling)},
         {"block_size", format.block_size},
         {"mantissa_bits", format.mantissa_bits}});
  const Tensor rows = x.detach().contiguous();
  Tensor result = empty(x.shape());
  const int64_t row = std::max<int64_t>(x.dim() > 0 ? x.size(-1) : 1, 1);
  const int64_t block = format.block_size > 0 ? std::min(format.block_size, row) : row;
  const auto* from = rows.data<float>();
  auto* to = result.mutable_data<float>();
  const auto round_block = kernels<FormatKernels>().round_block;
  std::vector<uint8_t> finite(x.numel() / row, 1);
  parallel_for(std::ssize(finite), 4 * row, [&](int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; ++r) {
      for (int64_t i = r * row, stop = i + row; i < stop; i += block) {
        if (!round_block(rounding, from + i, std::min(block, stop - i), to + i)) finite[r] = 0;
      }
    }
  });
  STEPGRAD_CHECK(std::count(finite.begin(), finite.end(), 0) == 0, ValueError,
                 "round_to_format: got NaN or infinity in a tensor of shape {}, expected finite "
                 "values; check the data, or lower the learning rate",
                 to_string(x.shape()));
  return op.finish(std::move(result), [](const Tensor& grad) { return Gradients{grad, Tensor()}; });
}

Tensor round_to_format(const Tensor& x, const Tensor& values, const Attributes& attributes) {
  const auto choice = [&](const char* name, int choices) {
    return wrap_axis("round_to_format", attributes.integer(name), choices);
  };
  return round_to_format(
      x, {"recorded", values.to_vector(), static_cast<BlockScaling>(choice("scaling", 3)),
          attributes.integer("block_size"), choice("mantissa_bits", max_format_bits)});
}

}  // namespace stepgrad::quant
