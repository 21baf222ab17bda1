#pragma once

#include <stepgrad/core.hpp>
#include <stepgrad/nn/layers/dropout.hpp>
#include <stepgrad/nn/losses/classification.hpp>
#include <stepgrad/nn/losses/elementwise.hpp>

/// For code from PyTorch: after `namespace F = nn::functional`, `F::relu` and `F::mse_loss` work.
namespace stepgrad::nn::functional {

using namespace stepgrad;
using namespace stepgrad::nn;

}  // namespace stepgrad::nn::functional
