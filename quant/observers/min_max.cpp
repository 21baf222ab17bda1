#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/observers/min_max.hpp>

namespace stepgrad::quant {

MovingAverageMinMaxObserver::MovingAverageMinMaxObserver(const GridSpec& spec,
                                                         double averaging_constant)
    : Observer(spec), averaging_constant_(averaging_constant) {
  STEPGRAD_CHECK(averaging_constant > 0 && averaging_constant <= 1, ValueError,
                 "got averaging_constant {}, expected one above 0 and at most 1",
                 averaging_constant);
}

}  // namespace stepgrad::quant
