#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad::nn {

/// Converts pixels and rescales them: floats span [0, 1], and integers 0 to their maximum. A value
/// that would overflow saturates. float32 to int32, and any float to int64, are refused as inexact.
Tensor convert_image_dtype(const Tensor& image, DType dtype = float32);

/// Maps int16 samples linearly from [-32768, 32767] onto [-1, 1].
Tensor pcm_to_float(const Tensor& samples, DType dtype = float32);
/// The way back, to the nearest int16. It saturates outside [-1, 1].
Tensor float_to_pcm(const Tensor& waveform);

}  // namespace stepgrad::nn
