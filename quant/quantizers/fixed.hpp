#pragma once

#include <stepgrad/quant/observers/fixed.hpp>
#include <stepgrad/quant/quantizers/quantizer.hpp>

namespace stepgrad::quant {

/// For a range that is known beforehand, such as a sigmoid's or that of pixels. It needs no data.
class FixedQParamsFakeQuantize : public Quantizer {
 public:
  FixedQParamsFakeQuantize(double scale, double zero_point, const GridSpec& spec = {})
      : Quantizer(spec),
        observer(register_module("observer", FixedQParamsObserver(scale, zero_point, spec))) {}

  Grid grid() const override { return observer->calculate_qparams(); }
  std::string method() const override { return "fixed"; }

  nn::Child<FixedQParamsObserver> observer;
};

}  // namespace stepgrad::quant
