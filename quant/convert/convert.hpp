#pragma once

#include <stepgrad/quant/integer/model.hpp>
#include <stepgrad/quant/prepare/prepare.hpp>

namespace stepgrad::quant {

/// The options of `convert`.
struct ConvertOptions {
  /// Keeps what has no integer form as float parts, in place of refusing the model.
  bool allow_float = false;
  std::vector<std::string> labels{};  ///< Names for the classes along the output's last axis.
  /// Fixes every size of the inputs but the batch. By default, the example given to `prepare`.
  Example example{};
};

/// The integer model of a prepared model that has been trained or calibrated. It gives the same
/// bits as that model does in evaluation mode. The model itself is not changed.
IntegerModel convert(nn::Module& model, const ConvertOptions& options = {});

}  // namespace stepgrad::quant
