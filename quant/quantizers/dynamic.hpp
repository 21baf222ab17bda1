#pragma once

#include <stepgrad/quant/quantizers/quantizer.hpp>

namespace stepgrad::quant {

struct DynamicOptions {
  bool per_row = false;  ///< A grid for each run along the last axis, such as each token.
};

/// Quantizes each tensor on the grid that covers it. It needs no calibration and keeps nothing.
class DynamicFakeQuantize : public Quantizer {
 public:
  explicit DynamicFakeQuantize(const GridSpec& spec = {}, DynamicOptions options = {});

  /// The grid that `x` would get.
  Grid grid_for(const Tensor& x) const;
  /// Always throws.
  Grid grid() const override;
  std::string method() const override { return options_.per_row ? "dynamic per row" : "dynamic"; }
  bool is_dynamic() const override { return true; }

 protected:
  Tensor apply(const Tensor& x) override;

 private:
  DynamicOptions options_;
};

}  // namespace stepgrad::quant
