#pragma once

#include <stepgrad/quant.hpp>

#include "command/options.hpp"

namespace command {

/// The library's methods for `prepare`, and the whole-model uniform quantizer.
stepgrad::nn::Named<std::string> described_methods();
Words method_choices();
Words observer_choices();

inline constexpr const char* uniform_method = "uniform";

struct Widths {
  std::optional<int> weights, activations;
};
/// "4" is for both; "w4a8", "w4" and "a8" name them. `flag` is for errors.
Widths parse_widths(const std::string& flag, const std::string& text);

/// Quantizes a model as the flags say, for as long as this object lives.
class Quantization {
 public:
  enum class Start {
    untrained,
    trained,     ///< Its grids are calibrated on `batches`.
    checkpoint,  ///< Its state is about to be loaded, so only its structure matters.
  };
  /// `reserved_bytes` of the file are not the model's.
  Quantization(stepgrad::nn::Module& model, const QuantizationFlags& flags,
               const std::vector<stepgrad::Tensor>& batches, Start start, int64_t reserved_bytes);

  /// The converted model, if it has such a form.
  std::optional<stepgrad::quant::IntegerModel> converted(const Words& labels = {}) const;
  /// Saves that, or else the smallest state that gives the same outputs.
  void save(const std::string& path, const Words& labels) const;

 private:
  stepgrad::nn::Module& model_;
  std::optional<stepgrad::quant::UniformQuantizer> uniform_;
};

}  // namespace command
