#include <stepgrad/core/ops/sizes.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {

Shape Sizes::per_axis(std::string_view op, const char* option, int axes, int64_t least) const {
  constexpr int64_t most = int64_t{1} << 24;  // Keeps products of sizes far from overflow.
  STEPGRAD_CHECK(size() == 1 || size() == axes, ValueError,
                 "{}: got {} {}, expected one number, or one for each of {} spatial axes", op,
                 option, to_string(*this), axes);
  for (const int64_t value : *this) {
    STEPGRAD_CHECK(value >= least && value <= most, ValueError, "{}: got {} {}, expected {} to {}",
                   op, option, to_string(*this), least, most);
  }
  return size() == 1 ? filled(axes, back()) : Shape(*this);
}

}  // namespace stepgrad
