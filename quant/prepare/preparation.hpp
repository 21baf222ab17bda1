#pragma once

#include <map>
#include <stepgrad/quant/graph/sites.hpp>
#include <stepgrad/quant/prepare/prepare.hpp>

namespace stepgrad::quant {

/// What `prepare` did to a model. It is kept as a child of the model, so it follows it into clones
/// and between modes.
struct Preparation : nn::Module {
  static constexpr const char* child_name = "quantization";
  /// Throws if the model was not prepared; `op` is named in the error.
  static Preparation& of(const nn::Module& model, const char* op);

  struct ActivationQuantizer {
    SiteNamer::Site site;
    nn::Child<Quantizer> quantizer;
    int ops_of_kind = 0;  ///< How many the site's module ran on the example.
  };

  std::vector<Quantized> tensors;
  std::vector<nn::Child<Quantizer>> input_quantizers;  ///< Empty handles for inputs without one.
  std::map<std::string, ActivationQuantizer> activation_quantizers;  ///< By the site's key.
  std::vector<std::string> float_products;  ///< Those whose weight no quantizer can reach.
  nn::Named<nn::HookHandle> hooks;          ///< By the path of the module that has each.
  Example example;                          ///< One row of each input.

  std::string extra_repr() const override { return std::to_string(tensors.size()) + " quantizers"; }
};

// The hooks that make a prepared model quantize.

/// Has a module read `weight` quantized.
nn::Hook weight_hook(const nn::Parameter& weight, const nn::Child<Quantizer>& quantizer);
/// For the whole model: quantizes its inputs, and the results of the ops that have a quantizer.
nn::Hook activation_hook(const nn::Child<Preparation>& preparation);

}  // namespace stepgrad::quant
