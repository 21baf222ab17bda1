#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/per_channel.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/integer/normalize.hpp>
#include <stepgrad/quant/integer/real_map.hpp>
#include <stepgrad/quant/quantized/normalization.hpp>

namespace stepgrad::quant {
namespace {

Tensor copy_of(const Tensor& x) {
  const Unobserved unobserved;
  return x.defined() ? x.clone() : x;
}

Tensor own_parameter(const nn::Module& layer, const std::string& name) {
  for (const auto& [own_name, parameter] : layer.own_parameters()) {
    if (own_name == name) return copy_of(parameter.master());
  }
  return {};
}

/// A vector, shaped to broadcast along an axis that has `later_axes` after it.
Tensor along_channels(const Tensor& x, int later_axes) {
  return x.defined() ? x.reshape(per_channel_shape(-1, later_axes)) : x;
}

void require_per_tensor(const std::string& layer, const char* which, const Grid& grid) {
  STEPGRAD_CHECK(!grid.granularity.axis && !grid.float_zero_point, ValueError,
                 "{}: expected an {} grid per tensor with a whole zero point, but got one {}{}",
                 layer, which, to_string(grid.granularity),
                 grid.float_zero_point ? " with a float zero point" : "");
}

/// Bytes wrap around, so adding `offset` also carries codes between int8 and uint8.
Tensor shifted(const Tensor& codes, int offset, DType dtype) {
  return (offset == 0 ? codes : codes.to(uint8) + (offset & 0xFF)).to(dtype);
}

}  // namespace

QuantizedNorm::QuantizedNorm(const nn::Module& layer, double eps, const Grid& output,
                             bool has_range)
    : eps(eps), name_("Quantized" + layer.type_name()), float_options_(layer.extra_repr()) {
  require_per_tensor(name_, "output", output);
  STEPGRAD_CHECK(output.range.stride == 1, ValueError,
                 "{}: got the output range {}, expected one without gaps", name_,
                 to_string(output.range));
  const Grid checked = as_used(output);
  weight = register_parameter("weight", own_parameter(layer, "weight"));
  bias = register_parameter("bias", own_parameter(layer, "bias"));
  scale = register_buffer("scale", copy_of(checked.scale.reshape({})));
  zero_point = register_buffer("zero_point", checked.zero_point.reshape({}).to(int64));
  range_ = register_buffer(
      "quant_range", has_range ? tensor({output.range.min, output.range.max}) : empty({0}, int64),
      nn::LoadRule::any_shape);
  requires_grad_(false);
}

QuantizedTensor QuantizedNorm::operator()(const QuantizedTensor& x) const {
  const Unobserved unobserved;
  STEPGRAD_CHECK(element_size(x.dtype()) == 1 && x.grid().range.bits() <= 8, TypeError,
                 "{}: got {} codes in {}, expected uint8 or int8", name_, to_string(x.dtype()),
                 to_string(x.grid().range));
  require_per_tensor(name_, "input", x.grid());
  GridSpec spec{.dtype = x.dtype()};
  if (range_->numel() > 0) {
    spec.quant_min = (*range_)[0].item<int64_t>();
    spec.quant_max = (*range_)[1].item<int64_t>();
  }
  const Grid output = as_used({scale, zero_point, spec.range()});
  const auto [group_size, factor, addend] = plan(x.shape());
  if (x.shape().numel() == 0) return QuantizedTensor::from_codes(x.int_repr(), output);
  const Tensor codes = integer::normalize_codes(shifted(x.int_repr(), -x.grid().range.min, uint8),
                                                integer::value_on(x.grid()), group_size, eps,
                                                factor, addend, integer::value_on(output));
  return QuantizedTensor::from_codes(shifted(codes, output.range.min, x.dtype()), output);
}

Tensor QuantizedNorm::forward(const Tensor& /*x*/) {
  throw TypeError("got a Tensor, expected a QuantizedTensor; see quantize_per_tensor");
}

std::string QuantizedNorm::extra_repr() const {
  return fmt::format("{}, scale={}, zero_point={}", float_options_, scale->item<float>(),
                     zero_point->item<int64_t>());
}

QuantizedNorm::Plan LayerNorm::plan(const Shape& shape) const {
  const int first = shape.size() - normalized_shape_.size();
  STEPGRAD_CHECK(first >= 0 && shape.slice(first, shape.size()) == normalized_shape_, ValueError,
                 "{}: got shape {}, expected one that ends in {}", type_name(), to_string(shape),
                 to_string(normalized_shape_));
  return {normalized_shape_.numel(), weight, bias};
}

QuantizedNorm::Plan GroupNorm::plan(const Shape& shape) const {
  STEPGRAD_CHECK(shape.size() >= 2 && shape[1] == channels_, ValueError,
                 "{}: got shape {}, expected [batch, {}, ...]", type_name(), to_string(shape),
                 channels_);
  return {shape.example_size() / groups_, along_channels(weight, shape.size() - 2),
          along_channels(bias, shape.size() - 2)};
}

InstanceNormNd::InstanceNormNd(const nn::InstanceNormNd& layer, const Grid& output, bool has_range)
    : QuantizedNorm(layer, layer.options.eps, output, has_range),
      running_mean(register_buffer("running_mean", copy_of(layer.running_mean))),
      running_var(register_buffer("running_var", copy_of(layer.running_var))),
      axes_(layer.axes),
      channels_(layer.num_features) {}

QuantizedNorm::Plan InstanceNormNd::plan(const Shape& shape) const {
  const int channel_axis = shape.size() - axes_ - 1;
  STEPGRAD_CHECK((channel_axis == 0 || channel_axis == 1) && shape[channel_axis] == channels_,
                 ValueError,
                 "{0}: got shape {1}, expected [batch, {2}] or [{2}], and then {3} more axes",
                 type_name(), to_string(shape), channels_, axes_);
  if (!running_mean->defined()) {
    return {shape.slice(channel_axis + 1, shape.size()).numel(), along_channels(weight, axes_),
            along_channels(bias, axes_)};
  }
  Tensor factor = rsqrt(running_var->to(float64) + eps);
  if (weight->defined()) factor = factor * weight;
  Tensor addend = -factor * running_mean;
  if (bias->defined()) addend = addend + bias;
  return {0, along_channels(factor, axes_), along_channels(addend, axes_)};
}

}  // namespace stepgrad::quant
