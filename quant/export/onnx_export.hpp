#pragma once

#include <stepgrad/quant/integer/model.hpp>

namespace stepgrad::quant {

/// Writes the model as ONNX (opset 21) in quantize-dequantize form, with a free batch dimension.
/// A float part that has no ONNX form is refused by its module's path, and `path` is left as it
/// was.
void export_onnx(const IntegerModel& model, const std::string& path);

}  // namespace stepgrad::quant
