#pragma once

#include <stepgrad/quant/calibration/batches.hpp>

namespace stepgrad::quant {

/// What one quantizer does to its tensor.
struct TensorStatistics {
  std::string path, tensor, method;  ///< As in `Quantized` and `summary`.
  Shape shape;
  bool is_weight = false;
  double bits = 0;
  /// Packed codes and float32 scales for a weight; the codes of one example for an activation.
  int64_t bytes = 0;
  int64_t count = 0;  ///< Values seen. With 0, no batch reached it, and the rest is empty.

  /// 10 log10 of the values' mean square over that of the error; infinite if there is no error.
  double snr_db = 0;
  /// The share of values more than half a step beyond the grid. It needs a uniform grid.
  std::optional<double> clipped{};
  /// The codes that occur; without a grid, the distinct results, unless several scales make more
  /// of those than there are levels.
  std::optional<int64_t> levels_used{};
  int64_t levels = 0;

  /// The values before quantization, in equal bins from `low` to `high`. The end bins also hold
  /// those that are further from the grid than it is wide.
  struct Histogram {
    double low = 0, high = 0;
    std::vector<double> inside{}, clipped{};  ///< Counts.
    std::vector<double> levels{};             ///< Ascending. Empty if `levels_used` is.
    /// With several scales, each value is measured in its own, so that the levels are the codes.
    bool in_codes = false;
  } histogram{};
};

/// Measures every quantizer of a prepared model, in evaluation mode. It changes no state.
std::vector<TensorStatistics> tensor_statistics(nn::Module& model, const Batches& batches);

/// None for a quantizer that is not uniform, is dynamic, or has seen no data.
std::optional<Grid> grid_if_any(const Quantizer& quantizer);

}  // namespace stepgrad::quant
