#pragma once

#include <stepgrad/core.hpp>
#include <stepgrad/nn/layers/dropout.hpp>
#include <stepgrad/nn/losses/classification.hpp>
#include <stepgrad/nn/losses/elementwise.hpp>

/// The functions that PyTorch keeps in `torch.nn.functional`: `namespace F = nn::functional`.
namespace stepgrad::nn::functional {

using stepgrad::adaptive_avg_pool1d, stepgrad::adaptive_avg_pool2d, stepgrad::adaptive_avg_pool3d;
using stepgrad::adaptive_max_pool1d, stepgrad::adaptive_max_pool2d, stepgrad::adaptive_max_pool3d;
using stepgrad::avg_pool1d, stepgrad::avg_pool2d, stepgrad::avg_pool3d;
using stepgrad::batch_norm, stepgrad::group_norm, stepgrad::instance_norm, stepgrad::layer_norm,
    stepgrad::rms_norm;
using stepgrad::conv1d, stepgrad::conv2d, stepgrad::conv3d;
using stepgrad::conv_transpose1d, stepgrad::conv_transpose2d, stepgrad::conv_transpose3d;
using stepgrad::gelu, stepgrad::hardtanh, stepgrad::leaky_relu, stepgrad::relu, stepgrad::relu6,
    stepgrad::sigmoid, stepgrad::silu, stepgrad::softplus, stepgrad::tanh;
using stepgrad::linear, stepgrad::embedding, stepgrad::one_hot, stepgrad::pad,
    stepgrad::scaled_dot_product_attention;
using stepgrad::log_softmax, stepgrad::softmax;
using stepgrad::max_pool1d, stepgrad::max_pool2d, stepgrad::max_pool3d;

using nn::binary_cross_entropy, nn::binary_cross_entropy_with_logits, nn::kl_div;
using nn::cross_entropy, nn::multi_margin_loss, nn::nll_loss;
using nn::dropout;
using nn::hinge_embedding_loss, nn::hinge_loss, nn::l1_loss, nn::mse_loss;

}  // namespace stepgrad::nn::functional
