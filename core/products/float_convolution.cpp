#include <algorithm>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/products/depthwise.hpp>
#include <stepgrad/core/products/float_convolution.hpp>
#include <stepgrad/core/products/float_gemm.hpp>
#include <stepgrad/core/products/padded_input.hpp>
#include <stepgrad/core/products/winograd.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/per_channel.hpp>

namespace stepgrad {

namespace {

void convolve_by_winograd(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                          const Tensor& bias, const Tensor& y) {
  const WinogradConvolution<float> convolution(geometry, weight);
  const Tensor source = in_format(x, MemoryFormat::channels_last);
  const auto* input = source.data<float>();
  auto* output = y.mutable_data<float>();
  const float* initial = bias.defined() ? bias.data<float>() : nullptr;
  parallel_for(x.size(0) * WinogradTile::bands_per_example(geometry), convolution.band_cost(),
               [&](int64_t begin, int64_t end) {
                 convolution.run(input, begin, end, initial,
                                 output + WinogradTile(geometry, begin).output_offset());
               });
}

/// A transposed convolution to a few channels, such as an image's gradient, would leave most lanes
/// of a vector empty. So the taps become the columns, and each pixel's are then added into place.
void convolve_by_scattering(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                            const Tensor& bias, const Tensor& y) {
  const ConvPlan plan(geometry.reversed().with_batch(1), weight.strides());
  const ConvPlan::Product& product = plan.products[0];
  const std::vector<int64_t> pixels = product.input.rows.all();
  const std::vector<int64_t> taps = product.input.columns.all();
  Shape shape = plan.padded;
  shape[0] = x.size(0);
  Tensor padded = empty(shape, float32, MemoryFormat::channels_last);
  const Tensor source = in_format(x, MemoryFormat::channels_last);
  const auto* input = source.data<float>();
  const auto weights = product.weight.at(weight.data<float>()).transposed();
  auto* output = padded.mutable_data<float>();
  const int64_t size = std::ssize(pixels) * std::ssize(taps);
  parallel_for(shape[0], size * (x.size(1) / 8 + 2), [&](int64_t begin, int64_t end) {
    const Block shares(size * 4);
    for (int64_t example = begin; example < end; ++example) {
      gemm<float>(
          product.output.at(input + example * std::ssize(pixels) * x.size(1)), weights,
          {shares.get<float>(), {std::ssize(pixels), std::ssize(taps)}, {std::ssize(taps), 1}});
      float* sums = output + example * plan.padded.numel();
      std::fill_n(sums, plan.padded.numel(), 0.F);
      const auto* share = shares.get<float>();
      for (const int64_t pixel : pixels) {
        for (const int64_t tap : taps) sums[product.input.start + pixel + tap] += *share++;
      }
    }
  });
  for (int axis = 2; axis < y.dim(); ++axis)
    padded = padded.narrow(axis, plan.margin[axis - 2], y.size(axis));
  const Shape per_channel = per_channel_shape(y.size(1), y.dim() - 2);
  copy_elements(y, bias.defined() ? padded + bias.reshape(per_channel) : padded);
}

}  // namespace

Tensor float_convolution(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                         const Tensor& bias) {
  const auto codes = codes_of(weight);
  const Tensor weights = codes ? decode(*codes) : weight;
  const Tensor offsets = bias.defined() ? densified(bias) : bias;

  Tensor y = empty(geometry.output, x.dtype(), MemoryFormat::channels_last);
  if (x.dtype() == float32 && suits_winograd(geometry)) {
    convolve_by_winograd(geometry, x, weights, offsets, y);
    return y;
  }
  const bool few_channels =
      geometry.output[1] <= 3 && geometry.input[1] >= 8 && geometry.groups == 1;

  if (x.dtype() == float32 && geometry.transposed && geometry.axes() > 0 && few_channels) {
    convolve_by_scattering(geometry, x, weights, offsets, y);
    return y;
  }
  const ConvPlan plan(geometry, weights.strides());
  visit_floating(x.dtype(), [&]<class T>() {
    const PaddedInput<T> input(plan, x);
    const T* initial = offsets.defined() ? offsets.data<T>() : nullptr;
    for (const ConvPlan::Product& product : plan.products) {
      if constexpr (std::is_same_v<T, float>) {
        if (geometry.depthwise()) {
          DepthwiseProduct(product, weights.data<T>())
              .run(input.data(), initial, y.mutable_data<T>());
          continue;
        }
      }
      gemm(product.input.at(input.data()), product.weight.at(weights.data<T>()),
           product.output.at(y.mutable_data<T>()), initial);
    }
  });
  return y;
}

Tensor convolution_weight_grad(const ConvGeometry& geometry, const Tensor& x, const Tensor& grad) {
  // A transposed convolution is the reverse of an ordinary one with the same weights.
  if (geometry.transposed) return convolution_weight_grad(geometry.reversed(), grad, x);

  // A Linear's gradient comes out as its weights lie. A convolution's has the output channels last,
  // because only those are next to each other in an operand.
  const bool as_weights = geometry.axes() == 0;
  Shape order = memory_order(geometry.weight.size(), MemoryFormat::channels_last);
  if (!as_weights) {
    order.erase(0);
    order.push_back(0);
  }
  Tensor result = empty_in_order(geometry.weight, order, x.dtype());
  const Tensor output_grad = in_format(grad, MemoryFormat::channels_last);
  if (x.dtype() == float32 && suits_winograd(geometry)) {
    winograd_weight_grad(geometry, x, output_grad.data<float>(), result.mutable_data<float>());
    return result;
  }
  const ConvPlan plan(geometry, result.strides());
  const ConvPlan::Product& product = plan.products[0];
  visit_floating(x.dtype(), [&]<class T>() {
    const PaddedInput<T> padded(plan, x);
    if constexpr (std::is_same_v<T, float>) {
      if (geometry.depthwise()) {
        return depthwise_weight_grad(product, padded.data(), output_grad.data<T>(),
                                     result.mutable_data<T>());
      }
    }
    const auto input = product.input.at(padded.data());
    const auto output = product.output.at(output_grad.data<T>());
    const auto weights = product.weight.at(result.mutable_data<T>());
    if (as_weights) return gemm(output.transposed(), input, weights.transposed());
    gemm(input.transposed(), output, weights);
  });
  return result;
}

}  // namespace stepgrad
