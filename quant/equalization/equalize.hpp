#pragma once

#include <stepgrad/quant/calibration/batches.hpp>

namespace stepgrad::quant {

/// The options of `equalize`.
struct EqualizeOptions {
  /// Passes over the layers that would need a hook. In an all-integer model, a hook that comes
  /// after a quantizer adds a rounding, and helps only the weights.
  bool fold_only = false;
};

/// What `equalize` did to one layer.
struct Equalized {
  std::string path;  ///< The layer's.
  Tensor scale;      ///< What each input channel is multiplied by.
  /// The earlier layer that does so. If none can, a hook multiplies by the buffer `input_scale`.
  std::optional<std::string> folded_into;
};

/// Evens out the input channels of each Linear and convolution against its weight's columns, and
/// keeps the model's float function. Call it before `prepare`. It passes over layers that have one
/// input channel or that share their weight. If it throws, nothing has changed.
std::vector<Equalized> equalize(nn::Module& model, const Batches& batches,
                                const EqualizeOptions& options = {});

}  // namespace stepgrad::quant
