#include <algorithm>
#include <stepgrad/core/kernels/depthwise.hpp>
#include <stepgrad/core/products/depthwise.hpp>
#include <stepgrad/core/products/partial_sums.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>

namespace stepgrad {
namespace {

constexpr int64_t block_pixels = DepthwiseProduct::block_pixels;
using BlockOffsets = std::array<int64_t, block_pixels>;

}  // namespace

DepthwiseProduct::DepthwiseProduct(const ConvPlan::Product& product, const float* weight)
    : product_(product), taps_(product.input.columns.all()) {
  const std::vector<int64_t> channels = product.weight.batches.all();
  weights_.resize(taps_.size() * channels.size());
  float* to = weights_.data();
  for (const int64_t tap : product.weight.rows.all()) {
    for (const int64_t channel : channels) *to++ = weight[product.weight.start + tap + channel];
  }
}

void DepthwiseProduct::run_block(const float* input, int64_t first, int64_t count,
                                 const float* bias, float* output, const int64_t* offsets) const {
  BlockOffsets pixels;
  product_.input.rows.list(first, count, pixels.data());
  kernels<DepthwiseKernels>().convolve(
      {input + product_.input.start, pixels.data(), taps_.data(), offsets, count, std::ssize(taps_),
       product_.input.batches.count()},
      weights_.data(), bias, output);
}

void DepthwiseProduct::run(const float* input, int64_t pixels, const float* bias,
                           float* output) const {
  parallel_for(pixels, std::ssize(weights_), [&](int64_t begin, int64_t end) {
    BlockOffsets offsets;
    for (int64_t first = begin; first < end; first += block_pixels) {
      const int64_t count = std::min(block_pixels, end - first);
      product_.output.rows.list(first, count, offsets.data());
      run_block(input, first, count, bias, output + product_.output.start, offsets.data());
    }
  });
}

void depthwise_weight_grad(const ConvPlan::Product& product, const float* input,
                           const float* output_grad, bool add, float* weight_grad) {
  const std::vector<int64_t> taps = product.input.columns.all();
  const int64_t channels = product.input.batches.count();
  const int64_t size = std::ssize(taps) * channels;
  const int64_t pixels = product.input.rows.count();
  const int64_t chunks = std::clamp<int64_t>(pixels / (8 * block_pixels), 1, 16);
  std::vector<float> partial(chunks * size);
  parallel_for(chunks, pixels / chunks * size, [&](int64_t begin, int64_t end) {
    BlockOffsets inputs, outputs;
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      const int64_t last = pixels * (chunk + 1) / chunks;
      for (int64_t first = pixels * chunk / chunks; first < last; first += block_pixels) {
        const int64_t count = std::min(block_pixels, last - first);
        product.input.rows.list(first, count, inputs.data());
        product.output.rows.list(first, count, outputs.data());
        kernels<DepthwiseKernels>().add_weight_grad(
            {input + product.input.start, inputs.data(), taps.data(), outputs.data(), count,
             std::ssize(taps), channels},
            output_grad + product.output.start, partial.data() + chunk * size);
      }
    }
  });
  const Matrices<float> total{
      weight_grad + product.weight.start, product.weight.rows, {channels, 1}};
  for (int64_t tap = 0; !add && tap < std::ssize(taps); ++tap)
    std::fill_n(total.data + total.rows[tap], channels, 0.F);
  add_parts(total, partial.data(), chunks);
}

}  // namespace stepgrad
