#include <algorithm>
#include <cmath>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/roundings.hpp>

namespace stepgrad::quant {

Roundings roundings_of(const Grid& grid, int64_t slices) {
  const bool odd = grid.range.checked().stride == 2;
  const auto scales = grid.scale.to_vector();
  const auto zeros = grid.zero_point.to_vector();
  STEPGRAD_CHECK(std::ssize(scales) == slices && (std::ssize(zeros) == slices || zeros.size() == 1),
                 ValueError, "got {} scale(s) and {} zero point(s), but {} this tensor needs {}",
                 scales.size(), zeros.size(), to_string(grid.granularity), slices);
  const auto min = static_cast<float>(grid.range.min);
  const auto max = static_cast<float>(grid.range.max);
  const bool learned = grid.zero_point.requires_grad();
  Roundings roundings(slices);
  for (int64_t i = 0; i < slices; ++i) {
    const float scale = scales[i];
    float zero = zeros[zeros.size() == 1 ? 0 : i];
    STEPGRAD_CHECK(
        scale > 0 && std::isfinite(scale) && std::isfinite(1 / scale) && std::isfinite(zero),
        ValueError, "got scale {} and zero point {}, expected finite ones and a scale above 0",
        scale, zero);
    STEPGRAD_CHECK(!odd || (zero == 0 && !grid.float_zero_point), ValueError,
                   "got zero point {}, expected the integer 0 for odd codes", zero);
    if (grid.float_zero_point) {
      roundings[i] = {scale, 1 / scale, zero, min, max};
      continue;
    }
    zero = std::nearbyint(learned ? std::clamp(zero, min, max) : zero);
    STEPGRAD_CHECK(zero >= min && zero <= max, ValueError,
                   "got zero point {}, expected one within the range {}", zero,
                   to_string(grid.range));
    roundings[i] = {scale, 1 / scale, 0, min - zero, max - zero, odd};
  }
  return roundings;
}

float zero_point_of(const Rounding& rounding, const CodeRange& range) {
  return rounding.offset + (static_cast<float>(range.min) - rounding.low);
}

}  // namespace stepgrad::quant
