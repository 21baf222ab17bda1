#pragma once

#include <stepgrad/quant/observers/observer.hpp>

namespace stepgrad::quant {

/// Shrinks each tensor's range to the one whose grid has the least squared error on it, and takes
/// the mean of those ranges. At few bits, clipping some values is better than a coarse grid.
class MseObserver : public Observer {
 public:
  explicit MseObserver(const GridSpec& spec = {});
  void reset() override;

 protected:
  void update(const Tensor& x, const ValueRange& range) override;

 private:
  nn::Buffer batches_;
};

}  // namespace stepgrad::quant
