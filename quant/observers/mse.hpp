#pragma once

#include <stepgrad/quant/observers/observer.hpp>

namespace stepgrad::quant {

/// Options of `MseObserver` for a tensor that changes as it trains. Calibration ignores them.
struct MseOptions {
  /// If set, the range moves this share of the way to each tensor's, in place of the mean.
  std::optional<double> averaging_constant{};
  /// If set, a grid with one scale judges each tensor after the first by its first rows, as many as
  /// hold this number of values.
  std::optional<int64_t> sample_size{};
};

/// Shrinks each tensor's range to the one whose grid has the least squared error on it, and takes
/// the mean of those ranges. At few bits, clipping some values is better than a coarse grid.
class MseObserver : public Observer {
 public:
  explicit MseObserver(const GridSpec& spec = {}, const MseOptions& options = {});
  void reset() override;

 protected:
  void update(const Tensor& x, const ValueRange& range) override;

 private:
  Tensor sample_of(const Tensor& x) const;

  MseOptions options_;
  nn::Buffer batches_;
};

}  // namespace stepgrad::quant
