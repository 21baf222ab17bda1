#pragma once

#include <stepgrad/quant/observers/observer.hpp>

namespace stepgrad::quant {

/// Counts all values in a histogram, and trims its tails for as long as that lowers the squared
/// error of quantizing it. Per tensor or per channel.
class HistogramObserver : public Observer {
 public:
  explicit HistogramObserver(const GridSpec& spec = {}, int64_t bins = 2048);
  void reset() override;

  /// [slices, bins] from `min_val` to `max_val`, in float64, which counts exactly up to 2^53.
  nn::Buffer histogram;

 protected:
  void update(const Tensor& x, const ValueRange& range) override;
  ValueRange chosen_range() const override;

 private:
  /// The counts as a vector, checked against the range, since both may come from a file.
  std::vector<double> counts() const;

  int64_t bins_;
};

}  // namespace stepgrad::quant
