#pragma once

#include "command/saved_model.hpp"

namespace command {

/// A C header, for use beside `name`.h, with what takes floating point: `name_encode` if the
/// model's inputs are real numbers, and `name_decode` for regression. Empty if it needs neither.
/// `name` is a C identifier.
std::string c_scaling_header(const stepgrad::quant::IntegerModel& model,
                             const stepgrad::nn::Schema& schema, const std::string& name);

/// What the model's C function takes.
stepgrad::quant::CInput c_input(const stepgrad::nn::Schema& schema);

}  // namespace command
