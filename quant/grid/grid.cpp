#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/grid/grid.hpp>

namespace stepgrad::quant {
namespace {

constexpr int max_bits = 16;
constexpr int max_odd_bits = 7;  // With the gaps between them, more codes would not fit a byte.

/// (high - low) / steps, which is finite even where the difference is not.
float step_size(float low, float high, float steps) {
  const float width = high - low;
  return std::isfinite(width) ? width / steps : std::min(high / steps - low / steps, FLT_MAX);
}

}  // namespace

CodeRange CodeRange::unsigned_bits(int bits) {
  STEPGRAD_CHECK(bits >= 1 && bits <= max_bits, ValueError, "got {} bits, expected 1 to {}", bits,
                 max_bits);
  return {0, (1 << bits) - 1};
}

CodeRange CodeRange::signed_bits(int bits, bool narrow) {
  const int32_t max = unsigned_bits(bits).max / 2;
  return {narrow ? -max : -max - 1, max};
}

CodeRange CodeRange::odd_bits(int bits) {
  STEPGRAD_CHECK(bits >= 1 && bits <= max_odd_bits, ValueError,
                 "got {} bits, expected 1 to {} for a grid of odd codes", bits, max_odd_bits);
  const int32_t max = unsigned_bits(bits).max;
  return {-max, max, 2};
}

CodeRange CodeRange::checked() const {
  const Scheme scheme = stride == 1 ? Scheme::affine : Scheme::symmetric;
  return GridSpec{.scheme = scheme, .quant_min = min, .quant_max = max, .code_stride = stride}
      .range();
}

int CodeRange::bits() const {
  return std::max(1, static_cast<int>(std::bit_width(static_cast<uint32_t>(levels() - 1))));
}

DType CodeRange::dtype() const {
  for (const DType dtype : {uint8, int8, int16}) {
    if (min >= iinfo(dtype).min && max <= iinfo(dtype).max) return dtype;
  }
  return int32;
}

int64_t Granularity::slices(const Shape& shape) const {
  STEPGRAD_CHECK(
      group_size >= 0 && group_size <= INT32_MAX && (axis || group_size == 0), ValueError,
      "got group_size {}, expected 0, or one below 2^31 together with an axis", group_size);
  if (!axis) return 1;
  const int64_t rows = shape[wrap_axis("grid", *axis, shape.size())];
  return group_size == 0 || rows == 0 ? rows : rows * ceil_div(shape.numel() / rows, group_size);
}

GridSpec GridSpec::symmetric(const CodeRange& range, std::optional<int64_t> axis) {
  return {.scheme = Scheme::symmetric,
          .quant_min = range.min,
          .quant_max = range.max,
          .axis = axis,
          .code_stride = range.stride};
}

CodeRange GridSpec::range() const {
  const IntegerInfo storage = iinfo(dtype.value_or(uint8));
  int64_t min = quant_min.value_or(storage.min);
  int64_t max = quant_max.value_or(storage.max);
  STEPGRAD_CHECK(min <= max, ValueError, "got quant_min {} above quant_max {}", min, max);
  STEPGRAD_CHECK(!dtype || (min >= storage.min && max <= storage.max), ValueError,
                 "the range [{}, {}] does not fit {}; widen the dtype or leave it out", min, max,
                 to_string(dtype.value_or(uint8)));
  constexpr int64_t limit = 1 << max_bits;
  STEPGRAD_CHECK(min > -limit && max < limit && max - min < limit, ValueError,
                 "the range [{}, {}] needs more than {} bits; set quant_min and quant_max", min,
                 max, max_bits);
  STEPGRAD_CHECK(scheme != Scheme::symmetric || max >= 0, ValueError,
                 "a symmetric grid needs the code 0 or an unsigned range, but got [{}, {}]", min,
                 max);
  if (reduce_range) {
    min >>= 1;
    max >>= 1;
  }
  const bool odd =
      scheme == Scheme::symmetric && min == -max && max % 2 == 1 && max < (1 << max_odd_bits);
  STEPGRAD_CHECK(code_stride == 1 || (code_stride == 2 && odd), ValueError,
                 "got code stride {} on [{}, {}], expected 1, or 2 on a symmetric grid from -n to "
                 "n, with n odd and below {}",
                 code_stride, min, max, 1 << max_odd_bits);
  return {static_cast<int32_t>(min), static_cast<int32_t>(max), static_cast<int32_t>(code_stride)};
}

Grid GridSpec::grid(Tensor scale, Tensor zero_point) const {
  return {std::move(scale), std::move(zero_point), range(), granularity(),
          scheme == Scheme::float_zero_point};
}

Grid grid_for_range(const GridSpec& spec, const ValueRange& values) {
  const int64_t count = values.min.numel();
  STEPGRAD_CHECK(values.max.numel() == count, ValueError,
                 "grid_for_range: got {} minima and {} maxima, expected one of each for each slice",
                 count, values.max.numel());
  Grid grid = spec.grid(empty({count}), empty({count}));
  const CodeRange range = grid.range;
  const auto steps = static_cast<float>(std::max(range.max - range.min, 1));
  const auto first = static_cast<float>(range.min);
  const int32_t middle = range.min < 0 ? 0 : (range.min + range.max + 1) / 2;
  auto* scale = grid.scale.mutable_data<float>();
  auto* zero = grid.zero_point.mutable_data<float>();
  const auto mins = values.min.to_vector();
  const auto maxes = values.max.to_vector();
  for (int64_t i = 0; i < count; ++i) {
    const float low = std::min(mins[i], 0.F);
    const float high = std::max(maxes[i], 0.F);
    if (spec.scheme == Scheme::affine) {
      scale[i] = std::max(step_size(low, high, steps), FLT_EPSILON);
      zero[i] =
          std::clamp(first - std::nearbyint(low / scale[i]), first, static_cast<float>(range.max));
    } else if (spec.scheme == Scheme::symmetric) {
      scale[i] =
          std::max(step_size(0, std::max(-low, high), std::max(steps / 2, 1.F)), FLT_EPSILON);
      zero[i] = static_cast<float>(middle);
    } else {
      scale[i] = step_size(mins[i], maxes[i], steps);
      if (scale[i] <= FLT_EPSILON) scale[i] = 1;
      zero[i] = first - mins[i] / scale[i];
    }
  }
  return grid;
}

std::string to_string(const CodeRange& range) {
  return fmt::format("{}[{}, {}]", range.stride == 2 ? "odd " : "", range.min, range.max);
}

std::string to_string(const Granularity& granularity) {
  if (granularity.group_size > 0) return fmt::format("per group of {}", granularity.group_size);
  return granularity.axis ? "per channel" : "per tensor";
}

std::string to_string(const GridSpec& spec) {
  static constexpr std::array schemes{"affine", "symmetric", "float zero point"};
  return fmt::format("{} {} {}", schemes.at(static_cast<size_t>(spec.scheme)),
                     to_string(spec.range()), to_string(spec.granularity()));
}

}  // namespace stepgrad::quant
