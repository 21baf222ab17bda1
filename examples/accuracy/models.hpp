#pragma once

#include <stepgrad/nn.hpp>

// Each takes gray images, [batch, 1, 28, 28], to 10 classes.
namespace accuracy {

/// Brevitas's TFC (width 64) and SFC (256). The quantizers are their only nonlinearity, and the
/// weights start anywhere in [-1, 1].
stepgrad::nn::Sequential sign_perceptron(int64_t width);
/// The CNN of Larq's tutorial, of which the same holds.
stepgrad::nn::Sequential sign_cnn();
/// A CNN for a microcontroller.
stepgrad::nn::Sequential tiny_cnn();
/// A perceptron that trains in seconds, for comparing many methods.
stepgrad::nn::Sequential small_perceptron();

}  // namespace accuracy
