#pragma once

#include <stepgrad/quant/observers/min_max.hpp>
#include <stepgrad/quant/quantizers/quantizer.hpp>

namespace stepgrad::quant {

/// Quantizes on the grid that its observer proposes.
class FakeQuantize : public Quantizer {
 public:
  explicit FakeQuantize(const nn::Child<Observer>& observer = MovingAverageMinMaxObserver());

  Grid grid() const override;
  std::string method() const override { return "observed"; }
  void begin_calibration() override;

  nn::Child<Observer> observer;
  nn::Buffer scale, zero_point;  ///< Empty until the first tensor is observed.

 protected:
  void adapt(const Tensor& x) override;
  Tensor apply(const Tensor& x) override;
};

}  // namespace stepgrad::quant
