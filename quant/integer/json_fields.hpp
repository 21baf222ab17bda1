#pragma once

// The fields of each part of a program, in the order that the file has them. Writing and reading
// both go by these lists, so a change here is a new version of the format.

#include <stepgrad/quant/integer/program.hpp>
#include <tuple>

namespace stepgrad::quant::integer {

// Tensors of codes, stored at their true width. Each follows the fields that give its range.
struct PackedWeight {
  Codes& weight;
};
struct PackedConstant {
  Constant& constant;
};

inline auto fields(Program& x) {
  return std::tie(x.values, x.layers, x.inputs, x.output, x.labels);
}
inline auto fields(Value& x) {
  return std::tie(x.shape, x.order, x.dtype, x.scale, x.zero, x.top, x.batch_axis, x.stride);
}
inline auto fields(Layer& x) { return std::tie(x.name, x.operation, x.inputs, x.output); }

inline auto fields(Requantization& x) {
  return std::tie(x.shape, x.multiplier, x.offset, x.shift, x.low, x.high);
}
inline auto fields(Codes& x) {
  return std::tuple_cat(std::tie(x.scale, x.zero, x.axis, x.top, x.stride),
                        std::tuple(PackedWeight{x}));
}
inline auto fields(ConvOptions& x) {
  return std::tie(x.stride, x.padding, x.output_padding, x.dilation, x.groups);
}
inline auto fields(Pooling& x) {
  PoolOptions& o = x.options;
  return std::tie(x.kernel_size, o.stride, o.padding, o.dilation, o.ceil_mode, o.count_include_pad);
}
inline auto fields(Grid& x) {
  return std::tie(x.scale, x.zero_point, x.range.min, x.range.max, x.range.stride,
                  x.granularity.axis, x.granularity.group_size, x.float_zero_point);
}
inline auto fields(Attribute& x) { return std::tie(x.name, x.value); }

inline auto fields(Product& x) {
  return std::tie(x.weight, x.options, x.transposed, x.requantization);
}
inline auto fields(Embedding& x) { return std::tie(x.weight, x.requantization); }
inline auto fields(Sum& x) { return std::tie(x.factors, x.requantization); }
inline auto fields(Multiply& x) { return std::tie(x.requantization); }
inline auto fields(AveragePool& x) { return std::tie(x.pooling, x.numerator, x.requantization); }
inline auto fields(Normalize& x) {
  return std::tie(x.group_size, x.variance_shift, x.epsilon, x.fraction_bits, x.requantization);
}
inline auto fields(LookupTable& x) { return std::tie(x.entries); }
inline auto fields(MaxPool& x) { return std::tie(x.pooling, x.minimum); }
inline auto fields(Permute& x) { return std::tie(x.dims); }
inline auto fields(Slice& x) { return std::tie(x.axis, x.start, x.step); }
inline auto fields(Pad& x) { return std::tie(x.before); }
inline auto fields(Concat& x) { return std::tie(x.axis); }
inline auto fields(Quantize& x) { return std::tie(x.factor); }
inline auto fields(Constant& x) {
  return std::tuple_cat(std::tie(x.grid), std::tuple(PackedConstant{x}));
}
inline auto fields(FloatOp& x) { return std::tie(x.name, x.attributes); }

/// Reshape, Expand and Dequantize.
template <class T>
requires std::is_empty_v<T> std::tuple<> fields(T& /*x*/) { return {}; }

}  // namespace stepgrad::quant::integer
