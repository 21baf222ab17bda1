#pragma once

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::quant {

/// The size of a prepared model's parameters: each quantized weight packed at its width, with its
/// scales, and 32 bits for each element of the others. Buffers and activations' grids do not count.
int64_t model_bytes(const nn::Module& model);

/// The same in MiB, with learned widths as they are before rounding, and differentiable in them.
Tensor model_size(const nn::Module& model);

}  // namespace stepgrad::quant
