#pragma once

#include <functional>
#include <stepgrad/quant/quantizers/quantizer.hpp>

namespace stepgrad::quant {

/// As a width: leave the tensor in float.
inline constexpr int unquantized = 32;

/// A tensor that needs a quantizer.
struct Target {
  int bits;                               ///< The width that the options ask for.
  Shape shape;                            ///< For an activation, as in the example.
  std::optional<int64_t> channel_axis{};  ///< Set for weights: the axis of the output channels.
  bool non_negative = false;              ///< It comes from a ReLU or the like.
};

/// A recipe: makes a new quantizer for a tensor.
using QuantizerFactory = std::function<nn::Child<Quantizer>(const Target&)>;

// The built-in recipes. Weights are symmetric and per channel, activations affine and per tensor.
/// Weights follow their own extremes, and activations a moving average of theirs.
nn::Child<Quantizer> observed(const Target& target);
/// The grid starts where the first batch has the least squared error, and is then learned.
nn::Child<Quantizer> learned(const Target& target);
/// The best that was found for each width. Weights are `binary` at 1 bit, `gaussian` at 2 and
/// `learned` up to 7; activations are `binary` or `settling`; from 8 bits, both are `observed`.
nn::Child<Quantizer> recommended(const Target& target);

/// Other settings for some layers: for their weights, and for the activations that they take in.
struct Override {
  /// A shell-style pattern, such as "blocks.*.conv". It selects the modules whose path matches,
  /// with those below them, or a quantizer by its path in `summary`.
  std::string pattern;
  std::optional<int> weight_bits{}, activation_bits{};
  QuantizerFactory weight_quantizer{}, activation_quantizer{};
};

/// Which activations get a quantizer.
enum class Placement {
  /// `product_inputs` if an op with no integer form feeds a product; otherwise `everywhere`.
  automatic,
  /// Wherever an integer model stores a tensor, as around a residual add.
  everywhere,
  /// Only the inputs of Linear layers and convolutions.
  product_inputs,
};

/// The options of `prepare`.
struct PrepareOptions {
  int weight_bits = 8;      ///< 1 to 16, or `unquantized`.
  int activation_bits = 8;  ///< The same.
  /// For what comes before the first layer with weights. By default, `activation_bits` but at
  /// least 8.
  std::optional<int> input_bits{};
  QuantizerFactory weight_quantizer = recommended;      ///< The recipe for weights.
  QuantizerFactory activation_quantizer = recommended;  ///< That for activations.
  Placement placement = Placement::automatic;
  std::vector<Override> overrides{};  ///< Where several match, the later one wins.
};

}  // namespace stepgrad::quant
