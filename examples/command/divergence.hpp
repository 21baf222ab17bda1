#pragma once

#include <stepgrad/nn.hpp>

// Finding where training went non-finite. Each gives a phrase such as "the weight of layer 0.1
// (Conv2d)", or nothing if all is finite.
namespace command {

/// Among the parameters and running statistics.
std::optional<std::string> first_non_finite_state(stepgrad::nn::Module& model);

/// In the order of a forward pass on `x`, among the layers' state and their outputs.
std::optional<std::string> first_non_finite(stepgrad::nn::Module& model, const stepgrad::Tensor& x);

}  // namespace command
