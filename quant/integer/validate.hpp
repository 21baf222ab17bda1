#pragma once

#include <stepgrad/quant/integer/step.hpp>

namespace stepgrad::quant::integer {

inline constexpr int64_t max_layers = int64_t{1} << 16;
/// Of a weight, and for each example of a value, a padded input or all the windows of a pooling.
inline constexpr int64_t max_elements = int64_t{1} << 28;

/// Throws a ValueError that names the layer, unless the program keeps every rule in program.hpp at
/// every batch size. One that passes cannot overflow a sum or reach outside a tensor.
void validate(const Program& program);

// Its parts.

/// Sizes are not negative, and come to at most `max_elements`.
void check_size(const Shape& shape);
/// The shapes, orders and grids of a layer's values, with the batch at one size.
void check_ports(const Layer& layer, const Ports& ports);
/// The arrays of a layer whose ports are right, and the bounds on its arithmetic.
void check_constants(const Layer& layer, const Ports& ports);

}  // namespace stepgrad::quant::integer
