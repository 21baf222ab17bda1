#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/observers/fixed.hpp>

namespace stepgrad::quant {

FixedQParamsObserver::FixedQParamsObserver(double scale, double zero_point, const GridSpec& spec)
    : Observer(spec),
      scale_(register_buffer("scale", tensor({scale}))),
      zero_point_(register_buffer("zero_point", tensor({zero_point}))) {
  STEPGRAD_CHECK(!spec.axis, ValueError,
                 "FixedQParamsObserver: got an axis, but it has one scale for the whole tensor");
  FixedQParamsObserver::calculate_qparams();  // Checks the scale and the zero point.
}

Grid FixedQParamsObserver::calculate_qparams() const {
  return as_used(spec().grid(scale_, zero_point_));
}

}  // namespace stepgrad::quant
