#pragma once

#include <stepgrad/nn/module/module.hpp>

// What a training loop does for the methods that need more than a forward pass. Both calls are
// right for any model, prepared or not.
namespace stepgrad::quant {

/// The sum of the terms that the model's quantizers add to the loss, such as DiffQ's size; 0 if
/// there are none. It may be called before or after the forward pass.
///
///     (nn::cross_entropy(model(x), y) + quant::penalty(model)).backward();
Tensor penalty(nn::Module& model);

/// Tells the quantizers that follow a schedule how far training has come, from 0 to 1. Call it
/// before each step, or each epoch.
void set_progress(nn::Module& model, double progress);

}  // namespace stepgrad::quant
