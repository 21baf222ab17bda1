#pragma once

#include <stepgrad/quant/observers/observer.hpp>

namespace stepgrad::quant {

/// Covers every value seen: per tensor, or per channel if its spec has an axis.
class MinMaxObserver : public Observer {
 public:
  explicit MinMaxObserver(const GridSpec& spec = {}) : Observer(spec) {}

 protected:
  void update(const Tensor& /*x*/, const ValueRange& range) override { widen(range); }
};

/// Starts at the first tensor's extremes, and moves `averaging_constant` of the way to each later
/// one's. With 1 it follows the last tensor alone, which suits weights.
class MovingAverageMinMaxObserver : public Observer {
 public:
  explicit MovingAverageMinMaxObserver(const GridSpec& spec = {}, double averaging_constant = 0.01);
  bool is_memoryless() const override { return averaging_constant_ == 1; }

 protected:
  void update(const Tensor& /*x*/, const ValueRange& range) override {
    if (is_calibrating()) return widen(range);
    move_towards(range, averaging_constant_);
  }

 private:
  double averaging_constant_;
};

}  // namespace stepgrad::quant
