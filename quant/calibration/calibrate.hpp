#pragma once

#include <stepgrad/quant/calibration/batches.hpp>

namespace stepgrad::quant {

/// Post-training quantization: sets every grid afresh from these batches. Only quantizers change.
/// A moving average covers the extremes of all the batches, as it would otherwise be little more
/// than the first one's. Quantizers that no batch reaches, those of weights that `adaround` has
/// rounded, and all if it throws, keep their grids.
void calibrate(nn::Module& model, const Batches& batches);

/// For the last stretch of training: observers stop, and batch norm uses its running statistics.
/// Scales that are being learned go on learning.
void freeze(nn::Module& model);

/// Replaces batch norm's running statistics by their average over these batches in the quantized
/// model. No grid moves.
void reestimate_batch_norm(nn::Module& model, const Batches& batches);

}  // namespace stepgrad::quant
