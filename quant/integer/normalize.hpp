#pragma once

#include <stepgrad/quant/integer/real_map.hpp>

// LayerNorm, GroupNorm and InstanceNorm in integers. For a group of n codes x, with exact sums:
//
//     spread     = n * sum(x^2) - sum(x)^2            n^2 times the variance
//     wide       = (spread << variance_shift) + epsilon      (a negative shift goes right)
//     t          = the most that keeps wide * 4^t below 2^62
//     reciprocal = 2^60 / floor(sqrt(wide * 4^t))
//     shift      = 60 - variance_shift / 2 - t - fraction_bits, kept within 1 to 62
//     sum[i]     = floor(((n * x[i] - sum(x)) * reciprocal + 2^(shift - 1)) / 2^shift)
namespace stepgrad::quant::integer {

inline constexpr int64_t max_normalized_group = int64_t{1} << 22;

/// All of the layer but its requantization, and what its sums stand for.
std::pair<Normalize, RealMap> plan_normalize(const Value& input, int64_t group_size, double eps);

/// Runs one such layer on row-major uint8 `codes`, which are on the grid of `input`, and gives
/// codes on that of `output`. `weight` and `bias` broadcast to the codes, or are undefined. With a
/// `group_size` of 0 it applies just those, as a normalization with running statistics does.
Tensor normalize_codes(const Tensor& codes, Value input, int64_t group_size, double eps,
                       const Tensor& weight, const Tensor& bias, Value output);

}  // namespace stepgrad::quant::integer
