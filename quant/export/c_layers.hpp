#pragma once

#include <stepgrad/quant/export/c_inputs.hpp>

namespace stepgrad::quant::c {

/// Adds the layers of a program whose only floats are its inputs and its output. Gives the buffer
/// that ends up with the codes of value `result`, in row-major order.
Buffer add_layers(Unit& unit, const integer::Program& program, const std::vector<Input>& inputs,
                  int result);

}  // namespace stepgrad::quant::c
