#pragma once

#include <stepgrad/quant/observers/observer.hpp>

namespace stepgrad::quant {

/// Proposes one grid whatever it sees, and before it has seen anything.
class FixedQParamsObserver : public Observer {
 public:
  FixedQParamsObserver(double scale, double zero_point, const GridSpec& spec = {});
  Grid calculate_qparams() const override;

 protected:
  void update(const Tensor& /*x*/, const ValueRange& range) override { widen(range); }

 private:
  nn::Buffer scale_, zero_point_;
};

}  // namespace stepgrad::quant
