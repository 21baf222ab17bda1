#include <stepgrad/core/products/float_convolution.hpp>
#include <stepgrad/core/products/float_gemm.hpp>
#include <stepgrad/core/products/padded_input.hpp>
#include <stepgrad/core/products/scatter.hpp>
#include <stepgrad/core/products/winograd.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

/// Floats that are not kept with the codes, which the backward pass may hold on to.
Tensor values_of(const Tensor& weight) {
  const auto codes = codes_of(weight);
  return codes ? decode(*codes) : weight;
}

/// The codes of a Linear's weights, if they lie as the rows of a panel: on the way back.
std::optional<Codes> codes_by_row(const ConvGeometry& geometry, const Tensor& weight) {
  const bool rows = geometry.axes() == 0 && geometry.transposed && weight.strides()[1] == 1;
  const auto codes = rows ? codes_of(weight) : std::nullopt;
  return codes && codes->axis.value_or(0) == 0 ? codes : std::nullopt;
}

void convolve_by_winograd(const ConvGeometry& geometry, const float* input, const Tensor& weight,
                          const float* bias, float* output) {
  const WinogradConvolution<float> convolution(geometry, weight);
  parallel_for(geometry.input[0] * WinogradTile::bands_per_example(geometry),
               convolution.band_cost(), [&](int64_t begin, int64_t end) {
                 convolution.run(input, begin, end, bias,
                                 output + WinogradTile(geometry, begin).output_offset());
               });
}

}  // namespace

template <class T>
DirectConvolution<T>::DirectConvolution(const ConvGeometry& geometry, const Tensor& weight)
    : codes_(codes_by_row(geometry, weight)),
      weight_(codes_ ? codes_->bytes : values_of(weight)),
      plan_(geometry, weight_.strides()) {
  weight_.raw_data();
  if (!std::is_same_v<T, float> || !geometry.depthwise()) return;
  for (const ConvPlan::Product& product : plan_.products)
    depthwise_.emplace_back(product, weight_.data<float>());
}

template <class T>
void DirectConvolution<T>::run(const T* padded_input, int64_t examples, const T* bias,
                               T* output) const {
  for (size_t i = 0; i < plan_.products.size(); ++i) {
    const ConvPlan::Product product = plan_.products[i].first_examples(examples, plan_.padded[0]);
    const auto input = product.input.at(padded_input);
    if constexpr (std::is_same_v<T, float>) {
      if (!depthwise_.empty()) {
        depthwise_[i].run(padded_input, input.rows.count(), bias, output);
        continue;
      }
      if (codes_) {
        gemm(input, {product.weight.at(weight_.data<uint8_t>()), *codes_},
             product.output.at(output), {bias});
        continue;
      }
    }
    gemm<T>(input, product.weight.at(weight_.data<T>()), product.output.at(output), {bias});
  }
}

template class DirectConvolution<float>;
template class DirectConvolution<double>;

Tensor float_convolution(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                         const Tensor& bias) {
  Tensor y = empty(geometry.output, x.dtype(), MemoryFormat::channels_last);
  if (y.numel() == 0) return y;
  const Tensor offsets = bias.defined() ? densified(bias) : bias;
  const Tensor input = in_format(x, MemoryFormat::channels_last);
  visit_floating(x.dtype(), [&]<class T>() {
    const T* initial = offsets.defined() ? offsets.data<T>() : nullptr;
    T* output = y.mutable_data<T>();
    if constexpr (std::is_same_v<T, float>) {
      if (suits_winograd(geometry))
        return convolve_by_winograd(geometry, input.data<T>(), values_of(weight), initial, output);
      if (suits_scattering(geometry)) {
        return ScatterConvolution(geometry, values_of(weight))
            .run(input.data<T>(), x.size(0), initial, output);
      }
    }
    const DirectConvolution<T> convolution(geometry, weight);
    const Tensor values = values_of(input);
    const PaddedInput<T> padded(convolution.plan(), x.shape(), values.data<T>());
    convolution.run(padded.data(), x.size(0), initial, output);
  });
  return y;
}

}  // namespace stepgrad
