#pragma once

#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant::integer {

/// A layer's weights as the int16 numbers that its inputs are multiplied by: each byte less its
/// channel's zero. Times `layer.weight()->scale` they are the weights that training used.
Tensor weight_codes(const Layer& layer);

/// For each output channel, the largest magnitude that a sum can have, whatever the input holds.
std::vector<double> largest_sums(const Product& product, const Value& input);

}  // namespace stepgrad::quant::integer
