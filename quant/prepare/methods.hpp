#pragma once

#include <stepgrad/quant/prepare/options.hpp>
#include <string_view>

// The methods by name, for command lines, configuration files and other languages.
namespace stepgrad::quant {

/// A recipe for weights and one for activations, under a name.
struct Method {
  std::string name, description;
  QuantizerFactory weight_quantizer, activation_quantizer;
  int only_bits = 0;    ///< If set, it changes only the tensors of this width.
  bool uniform = true;  ///< Otherwise `convert` needs `allow_float`, and keeps float parts.
};

/// Every named method. "recommended" comes first.
const std::vector<Method>& methods();
/// Their names alone.
std::vector<std::string> method_names();

/// Options for `prepare`. Throws for an unknown name, and if a method for one width gets neither
/// weights nor activations of that width.
PrepareOptions options_for_method(std::string_view name, int weight_bits, int activation_bits);

}  // namespace stepgrad::quant
