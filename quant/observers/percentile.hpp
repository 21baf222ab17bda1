#pragma once

#include <stepgrad/quant/observers/observer.hpp>

namespace stepgrad::quant {

/// Ignores outliers: each tensor's range is from its percentiles `100 - percentile` to
/// `percentile`, interpolated as by `torch.quantile`. It takes the mean of those, weighted by the
/// tensors' sizes.
class PercentileObserver : public Observer {
 public:
  explicit PercentileObserver(const GridSpec& spec = {}, double percentile = 99.99);
  void reset() override;

 protected:
  void update(const Tensor& x, const ValueRange& range) override;

 private:
  double percentile_;
  nn::Buffer values_seen_;
};

}  // namespace stepgrad::quant
