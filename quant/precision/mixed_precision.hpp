#pragma once

#include <stepgrad/quant/precision/sensitivity.hpp>
#include <stepgrad/quant/precision/size.hpp>

namespace stepgrad::quant {

/// The options of `prepare_within`.
struct MixedPrecisionOptions {
  std::vector<int> widths{2, 3, 4, 5, 6, 8};  ///< Those that a weight may get.
  /// Everything but `weight_bits`. An override that sets a layer's `weight_bits` holds.
  PrepareOptions prepare{};
  Damage damage = squared_error;  ///< How a layer's harm to the output is measured.
  /// What the budget limits, for the prepared and calibrated model; for instance the size of its
  /// converted file.
  std::function<int64_t(nn::Module&)> size = model_bytes;
};

/// Prepares and calibrates a trained float model, with the width for each weight that does the
/// least damage in all within `max_bytes`. The damage of each layer at each width is its
/// `sensitivity` on these batches. Returns the options that prepare the model in the same way, as
/// is needed to load its state. If no choice fits, it throws and leaves the model as it was.
PrepareOptions prepare_within(nn::Module& model, int64_t max_bytes, const Batches& batches,
                              const MixedPrecisionOptions& options = {});

}  // namespace stepgrad::quant
