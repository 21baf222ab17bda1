#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/formats/quantizer.hpp>
#include <stepgrad/quant/grid/slices.hpp>

namespace stepgrad::quant {

FormatFakeQuantize::FormatFakeQuantize(Format format, std::optional<int64_t> channel_axis)
    : Quantizer({.quant_max = CodeRange::unsigned_bits(format.bits()).max, .axis = channel_axis}),
      format_(std::move(format)) {
  register_buffer("values", tensor(format_.values), nn::LoadRule::same_value);
  register_buffer("scaling", tensor({static_cast<int>(format_.scaling), format_.block_size}),
                  nn::LoadRule::same_value);
}

Grid FormatFakeQuantize::grid() const {
  throw Error(fmt::format("the values of {} are not evenly spaced, so its quantizer has no grid",
                          format_.name));
}

std::pair<Shape, int64_t> FormatFakeQuantize::rows_of(const Shape& shape) const {
  const int rank = shape.size();
  if (!spec().axis && rank > 3)
    return {memory_order(rank, MemoryFormat::channels_last), shape.slice(1, rank).numel()};
  if (!spec().axis)
    return {memory_order(rank, MemoryFormat::contiguous), rank > 0 ? shape.back() : 1};
  const Shape order = axis_first(rank, *spec().axis);
  return {order, shape.numel() / std::max<int64_t>(shape[static_cast<int>(order[0])], 1)};
}

Tensor FormatFakeQuantize::apply(const Tensor& x) {
  const auto [order, length] = rows_of(x.shape());
  Shape back = order;
  for (int i = 0; i < order.size(); ++i) back[order[i]] = i;
  const Tensor ordered = x.permute(order);
  const Tensor rounded = round_to_format(ordered.reshape({-1, length}), format_);
  return rounded.reshape(ordered.shape()).permute(back);
}

int64_t FormatFakeQuantize::stored_bits(const Shape& shape) const {
  const int64_t length = std::max<int64_t>(rows_of(shape).second, 1);
  const int64_t in_row = format_.block_size > 0 ? ceil_div(length, format_.block_size) : 1;
  static constexpr std::array bits_of_scale{0, 32, 8};
  return format_.bits() * shape.numel() +
         shape.numel() / length * in_row * bits_of_scale.at(static_cast<size_t>(format_.scaling));
}

std::string FormatFakeQuantize::extra_repr() const {
  if (format_.scaling == BlockScaling::none) return "not uniform, unscaled";
  return fmt::format("not uniform, {} per {}",
                     format_.scaling == BlockScaling::absmax ? "a scale" : "a power of two",
                     format_.block_size > 0 ? std::to_string(format_.block_size) : "row");
}

QuantizerFactory simulated(const Format& format) {
  format.bits();
  return [format](const Target& target) -> nn::Child<Quantizer> {
    return FormatFakeQuantize(format, target.channel_axis);
  };
}

}  // namespace stepgrad::quant
