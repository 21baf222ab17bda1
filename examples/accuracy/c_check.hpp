#pragma once

#include <stepgrad/quant.hpp>

namespace accuracy {

/// Exports the model to `folder` as digits.c and digits.h, compiles that with `cc`, and runs it on
/// `images`. Throws unless it gives `logits`, bit for bit. Returns the bytes of its constants.
int64_t check_as_c(const stepgrad::quant::IntegerModel& model, const std::string& folder,
                   const stepgrad::Tensor& images, const stepgrad::Tensor& logits);

}  // namespace accuracy
