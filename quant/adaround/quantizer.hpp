#pragma once

#include <stepgrad/quant/quantizers/observed.hpp>

namespace stepgrad::quant {

/// Learns whether to round each weight down or up (Nagel et al. 2020), on a grid that stays fixed.
/// Soft rounding goes `soft_offsets()` of a step up; hard rounding goes up where `V >= 0`.
/// Training rounds softly until told otherwise, and evaluation always rounds hard.
class AdaRoundFakeQuantize : public FakeQuantize {
 public:
  /// For a weight of this shape. The first one that it is given sets the grid, through `observer`.
  explicit AdaRoundFakeQuantize(const Shape& shape,
                                const nn::Child<Observer>& observer =
                                    MinMaxObserver({.dtype = int8, .scheme = Scheme::symmetric}));
  /// On a grid that is known already.
  AdaRoundFakeQuantize(const Tensor& weight, const Grid& grid);

  /// Sets whether training rounds softly.
  void use_soft_rounding(bool soft = true) const { soft_->fill_(soft); }
  /// h(V), from 0 to 1. It starts as the fraction of `weight / scale`.
  Tensor soft_offsets() const;
  /// `sum(1 - |2h - 1|^beta)`, which is 0 once every offset is 0 or 1.
  Tensor rounding_penalty(double beta) const;
  std::string method() const override { return "adaround"; }

  nn::Parameter V;  ///< One for each weight.

 protected:
  void adapt(const Tensor& x) override;
  Tensor apply(const Tensor& x) override;

 private:
  void check_shape(const Tensor& x) const;
  void start_from(const Tensor& weight) const;

  nn::Buffer soft_;
};

}  // namespace stepgrad::quant
