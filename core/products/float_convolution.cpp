#include <stepgrad/core/products/depthwise.hpp>
#include <stepgrad/core/products/float_convolution.hpp>
#include <stepgrad/core/products/float_gemm.hpp>
#include <stepgrad/core/products/padded_input.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {

Tensor float_convolution(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                         const Tensor& bias) {
  const auto codes = codes_of(weight);
  const Tensor weights = codes ? decode(*codes) : weight;
  const Tensor offsets = bias.defined() ? densified(bias) : bias;
  const ConvPlan plan(geometry, weights.strides());
  Tensor y = empty(geometry.output, x.dtype(), MemoryFormat::channels_last);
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
  const ConvPlan plan(geometry, result.strides());
  const ConvPlan::Product& product = plan.products[0];
  const Tensor output_grad = in_format(grad, MemoryFormat::channels_last);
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
