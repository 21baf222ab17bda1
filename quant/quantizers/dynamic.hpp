#pragma once

#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/quant/quantizers/quantizer.hpp>

namespace stepgrad::quant {

/// The options of `DynamicFakeQuantize`.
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

 protected:
  Tensor apply(const Tensor& x) override;

 private:
  DynamicOptions options_;
  Attributes attributes_;
};

/// What the module runs. Being one op, it does not show a recorder its grid as if that were fixed.
Tensor dynamic_fake_quantize(const Tensor& x, const Attributes& attributes);
/// The grid that this op finds for `x`.
Grid dynamic_grid(const Tensor& x, const Attributes& attributes);

}  // namespace stepgrad::quant
