#pragma once

#include <stepgrad/quant/prepare/options.hpp>

namespace stepgrad::quant {

/// One example batch for each input of a model. Axis 0 is the batch.
struct Example : std::vector<Tensor> {
  Example() = default;
  Example(const Tensor& input) : vector{input} {}
  Example(std::initializer_list<Tensor> inputs) : vector(inputs) {}

  /// Whether there is a tensor, and each has a batch axis and elements.
  bool is_usable() const;
};

/// Adds quantizers to the weights and activations of any model, through hooks. It runs the model
/// once on `example` to see where activations need them, and changes no state by that; with
/// unquantized activations the example may be left out. Make optimizers afterwards.
void prepare(nn::Module& model, const Example& example, const PrepareOptions& options = {});

/// Removes all that `prepare` added. The float weights stay as they were trained.
void unprepare(nn::Module& model);
/// Whether `prepare` was called on this very module.
bool is_prepared(const nn::Module& model);

/// One quantizer that `prepare` added.
struct Quantized {
  std::string path;    ///< The quantizer's own.
  std::string tensor;  ///< A parameter's path, or a description of an activation.
  Target target;       ///< What its recipe was given.
  nn::Child<Quantizer> quantizer;
  nn::Parameter weight;  ///< Its master is undefined for an activation.

  /// Whether it quantizes a weight, and not an activation.
  bool is_weight() const { return weight.master().defined(); }
};

/// All that `prepare` added: the weights' quantizers, and then the activations'.
const std::vector<Quantized>& quantized_tensors(const nn::Module& model);

/// A table of what is quantized and how.
std::string summary(const nn::Module& model);

}  // namespace stepgrad::quant
