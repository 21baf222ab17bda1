#pragma once

#include <stepgrad/core/products/geometry.hpp>
#include <stepgrad/quant/integer/step.hpp>

namespace stepgrad::quant::integer {

inline constexpr int64_t max_layers = int64_t{1} << 16;
/// Of a weight, and for each example of a value, a padded input or all the windows of a pooling.
inline constexpr int64_t max_elements = int64_t{1} << 28;

/// Throws a ValueError that names the layer, unless the program keeps every rule in program.hpp at
/// every batch size. One that passes cannot overflow a sum or reach outside a tensor, and needs
/// about `max_bytes` of memory at most to run one example.
void validate(const Program& program, int64_t max_bytes = INT64_MAX);

// Its parts.

/// Sizes are not negative, and come to at most `max_elements`.
void check_size(const Shape& shape);
/// The shapes, orders and grids of a layer's values, with the batch at one size.
void check_ports(const Layer& layer, const Ports& ports);
/// The arrays of a layer whose ports are right, and the bounds on its arithmetic.
void check_constants(const Layer& layer, const Ports& ports);
/// Runs it on stand-ins for its inputs. `producers` has the layer that makes each value, or null.
void try_float_op(const Layer& layer, const std::vector<Value>& values,
                  const std::vector<const Layer*>& producers);

// These throw if the result would be beyond the limits.
ConvGeometry checked_geometry(const Shape& input, const Shape& weight, const ConvOptions& options,
                              bool transposed);
PoolWindows checked_windows(const Pooling& pooling, const Value& input, const Value& output);

Shape padded_shape(const ConvGeometry& geometry);
/// For each axis, the lengths of all windows together.
Shape taps_of(const PoolWindows& windows);

}  // namespace stepgrad::quant::integer
