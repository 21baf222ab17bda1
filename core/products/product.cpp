#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/kernels/decode.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/products/float_convolution.hpp>
#include <stepgrad/core/products/gradients.hpp>
#include <stepgrad/core/products/integer_convolution.hpp>
#include <stepgrad/core/products/product.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

/// Scales can be taken out of a sum only if they do not vary along it, and the sum must fit int32.
bool has_integer_form(const ConvGeometry& geometry, const Codes& x, const Codes& weight) {
  const int output_axis = geometry.transposed ? 1 : 0;
  const int64_t depth = geometry.weight.numel() / std::max<int64_t>(geometry.output[1], 1);
  return !x.axis && weight.axis.value_or(output_axis) == output_axis &&
         depth * largest_magnitude(x) * largest_magnitude(weight) <= INT32_MAX;
}

/// sum(x * w) + bias = x_scale * w_scale * sum((x_byte - x_zero) * (w_byte - w_zero)) + bias
Tensor coded_product(const ConvGeometry& geometry, const Codes& x, const Codes& weight,
                     const Tensor& bias) {
  const int64_t channels = geometry.output[1];
  std::vector<float> scale(channels);
  for (int64_t c = 0; c < channels; ++c)
    scale[c] = x.scale[0] * weight.scale[c % weight.scale.size()];
  const auto offset = bias.defined() ? bias.to_vector<float>() : std::vector<float>(channels);

  Tensor y = empty(geometry.output, float32, MemoryFormat::channels_last);
  float* values = y.mutable_data<float>();
  const Tensor input = in_format(x.bytes, MemoryFormat::channels_last);
  const auto scale_sums = kernels<DecodeKernels>().scale_sums;
  IntegerConvolution(geometry, weight, x.zero[0], x.top)
      .run(input.data<uint8_t>(), geometry.input[0], [&](const SumBlock& block) {
        scale_sums(values + block.offset, block.sums, block.pixels, channels, scale.data(),
                   offset.data());
      });
  return y;
}

void check_operands(const char* name, int64_t channels, const Tensor& x, const Tensor& weight,
                    const Tensor& bias) {
  const DType bias_dtype = bias.defined() ? bias.dtype() : weight.dtype();
  STEPGRAD_CHECK(
      is_floating_point(x.dtype()) && weight.dtype() == x.dtype() && bias_dtype == x.dtype(),
      TypeError,
      "{}: got {} input, {} weight and {} bias, expected one float dtype; convert with to()", name,
      to_string(x.dtype()), to_string(weight.dtype()),
      bias.defined() ? to_string(bias_dtype) : "no");
  STEPGRAD_CHECK(!bias.defined() || bias.shape() == Shape{channels}, ValueError,
                 "{}: got bias {}, expected [{}]", name, to_string(bias.shape()), channels);
}

}  // namespace

Tensor product(const char* name, const ConvGeometry& geometry, const Tensor& x,
               const Tensor& weight, const Tensor& bias) {
  check_operands(name, geometry.output[1], x, weight, bias);
  Op op(name, {x, weight, bias});
  const auto x_codes = codes_of(x);
  const auto weight_codes = codes_of(weight);
  Tensor y = x_codes && weight_codes && has_integer_form(geometry, *x_codes, *weight_codes)
                 ? coded_product(geometry, *x_codes, *weight_codes, bias)
                 : float_convolution(geometry, x, weight, bias);

  // Each operand is kept only for the other's gradient; a coded one keeps just its bytes.
  const std::array needed{op.needs_grad(0), op.needs_grad(1), op.needs_grad(2)};
  auto backward = [geometry, needed, x = Saved(needed[1] ? x : Tensor()),
                   weight = Saved(needed[0] ? weight : Tensor())](const Tensor& upstream) {
    const Tensor grad = in_format(upstream, MemoryFormat::channels_last);
    Shape other_axes = Shape::range(0, grad.dim());
    other_axes.erase(1);
    const Tensor bias_grad = needed[2] ? sum(grad, other_axes) : Tensor();
    ProductGrads grads = product_grads(geometry, *x, *weight, grad);
    return Gradients{std::move(grads.x), std::move(grads.weight), bias_grad};
  };
  return op.finish(std::move(y), std::move(backward));
}

}  // namespace stepgrad
