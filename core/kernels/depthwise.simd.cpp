// One input channel for each output leaves no matrix product, so vectors run across the channels.
#include <stepgrad/core/kernels/depthwise.hpp>
#include <stepgrad/core/simd/simd.hpp>

namespace stepgrad {
namespace {

using namespace simd;

template <int pixels>
STEPGRAD_INLINE void convolve_pixels(const DepthwiseBlock& block, int64_t first,
                                     const float* weights, const float* bias, float* output) {
  const DepthwiseBlock b = block;
  const float* input[pixels];
  STEPGRAD_UNROLL for (int i = 0; i < pixels; ++i) input[i] = b.input + b.pixels[first + i];
  for_each_vector(b.channels, [&](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
    Floats sums[pixels];
    const Floats start = bias != nullptr ? load(bias + c, count) : Floats(0.F);
    STEPGRAD_UNROLL for (int i = 0; i < pixels; ++i) sums[i] = start;
    for (int64_t k = 0; k < b.tap_count; ++k) {
      const Floats weight = load(weights + k * b.channels + c, count);
      const int64_t offset = b.taps[k] + c;
      STEPGRAD_UNROLL for (int i = 0; i < pixels; ++i) {
        sums[i] = xsimd::fma(load(input[i] + offset, count), weight, sums[i]);
      }
    }
    STEPGRAD_UNROLL for (int i = 0; i < pixels; ++i) {
      store(output + b.outputs[first + i] + c, sums[i], count);
    }
  });
}

/// Nine taps, as of the usual 3x3 filter, stay in registers. Returns how many pixels it did.
int64_t convolve_nine(const DepthwiseBlock& block, const float* weights, const float* bias,
                      float* output) {
  constexpr int taps = 9, pixels = 4;
  const DepthwiseBlock b = block;
  // With very many channels, a block no longer stays in the cache from one vector to the next.
  if (b.tap_count != taps || b.channels % lanes != 0 || b.channels > 256) return 0;
  const int64_t whole = b.pixel_count / pixels * pixels;
  for (int64_t c = 0; c < b.channels; c += lanes) {
    Floats weight[taps];
    STEPGRAD_UNROLL for (int k = 0; k < taps; ++k) weight[k] = load(weights + k * b.channels + c);
    const Floats start = bias != nullptr ? load(bias + c) : Floats(0.F);
    for (int64_t first = 0; first < whole; first += pixels) {
      Floats sums[pixels];
      const float* input[pixels];
      STEPGRAD_UNROLL for (int i = 0; i < pixels; ++i) {
        sums[i] = start;
        input[i] = b.input + b.pixels[first + i] + c;
      }
      STEPGRAD_UNROLL for (int k = 0; k < taps; ++k) {
        STEPGRAD_UNROLL for (int i = 0; i < pixels; ++i) {
          sums[i] = xsimd::fma(load(input[i] + b.taps[k]), weight[k], sums[i]);
        }
      }
      STEPGRAD_UNROLL for (int i = 0; i < pixels; ++i)
          store(output + b.outputs[first + i] + c, sums[i]);
    }
  }
  return whole;
}

void convolve(const DepthwiseBlock& block, const float* weights, const float* bias, float* output) {
  int64_t i = convolve_nine(block, weights, bias, output);
  for (; i + 6 <= block.pixel_count; i += 6) convolve_pixels<6>(block, i, weights, bias, output);
  for (; i < block.pixel_count; ++i) convolve_pixels<1>(block, i, weights, bias, output);
}

template <int taps>
STEPGRAD_INLINE void add_taps(const DepthwiseBlock& block, int64_t first, const float* output_grad,
                              float* weight_grad) {
  const DepthwiseBlock b = block;
  for_each_vector(b.channels, [&](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
    Floats sums[taps];
    STEPGRAD_UNROLL for (int k = 0; k < taps; ++k) sums[k] = 0.F;
    for (int64_t i = 0; i < b.pixel_count; ++i) {
      const Floats grad = load(output_grad + b.outputs[i] + c, count);
      const float* input = b.input + b.pixels[i] + c;
      STEPGRAD_UNROLL for (int k = 0; k < taps; ++k) {
        sums[k] = xsimd::fma(load(input + b.taps[first + k], count), grad, sums[k]);
      }
    }
    STEPGRAD_UNROLL for (int k = 0; k < taps; ++k) {
      float* sum = weight_grad + (first + k) * b.channels + c;
      store(sum, load(sum, count) + sums[k], count);
    }
  });
}

void add_weight_grad(const DepthwiseBlock& block, const float* output_grad, float* weight_grad) {
  int64_t k = 0;
  for (; k + 9 <= block.tap_count; k += 9) add_taps<9>(block, k, output_grad, weight_grad);
  for (; k + 3 <= block.tap_count; k += 3) add_taps<3>(block, k, output_grad, weight_grad);
  for (; k < block.tap_count; ++k) add_taps<1>(block, k, output_grad, weight_grad);
}

}  // namespace

template <>
const DepthwiseKernels& kernels_for<DepthwiseKernels, simd::isa>() {
  static constexpr DepthwiseKernels family{convolve, add_weight_grad};
  return family;
}

}  // namespace stepgrad
