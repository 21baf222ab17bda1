#include <algorithm>
#include <stepgrad/core/kernels/gemm.hpp>
#include <stepgrad/core/products/float_gemm.hpp>
#include <stepgrad/core/products/scatter.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/allocator.hpp>

namespace stepgrad {

ScatterConvolution::ScatterConvolution(const ConvGeometry& geometry, const Tensor& weight)
    : in_(geometry.input[1]), out_(geometry.output[1]) {
  const ConvPlan plan(geometry.reversed().with_batch(1), weight.strides());
  const ConvPlan::Product& product = plan.products[0];
  padded_size_ = plan.padded.numel();
  pixels_ = product.input.rows.all();
  for (int64_t& pixel : pixels_) pixel += product.input.start;
  taps_ = product.input.columns.all();

  const Shape strides = dense_strides(plan.padded, MemoryFormat::channels_last);
  Offsets kept;
  int64_t corner = 0;
  for (int axis = 2; axis < strides.size(); ++axis) {
    kept.then(geometry.output[axis], strides[axis]);
    corner += plan.margin[axis - 2] * strides[axis];
  }
  kept_ = kept.then(out_, 1).all();
  for (int64_t& element : kept_) element += corner;

  columns_ = panel_stride(kernels<GemmKernels>().floats, std::ssize(taps_));
  weights_.resize(in_ * columns_);
  const std::vector<int64_t> taps = product.weight.rows.all();
  for (int64_t c = 0; c < in_; ++c) {
    const float* filter = weight.data<float>() + product.weight.start + product.weight.columns[c];
    for (size_t tap = 0; tap < taps.size(); ++tap) weights_[c * columns_ + tap] = filter[taps[tap]];
  }
}

void ScatterConvolution::run(const float* input, int64_t examples, const float* bias,
                             float* output) const {
  const int64_t pixels = std::ssize(pixels_);
  parallel_for(examples, pixels * columns_ * (in_ / 8 + 2), [&](int64_t begin, int64_t end) {
    const Block shares(pixels * columns_ * 4);
    const Block padded(padded_size_ * 4);
    auto* const sums = padded.get<float>();
    for (int64_t example = begin; example < end; ++example) {
      gemm<float>({input + example * pixels * in_, {pixels, in_}, {in_, 1}},
                  {weights_.data(), {in_, columns_}, {columns_, 1}},
                  {shares.get<float>(), {pixels, columns_}, {columns_, 1}});
      std::fill_n(sums, padded_size_, 0.F);
      // Tap by tap, so that no sum waits for the one before.
      for (size_t tap = 0; tap < taps_.size(); ++tap) {
        float* to = sums + taps_[tap];
        const float* share = shares.get<float>() + tap;
        for (int64_t i = 0; i < pixels; ++i) to[pixels_[i]] += share[i * columns_];
      }
      float* to = output + example * std::ssize(kept_);
      for (int64_t i = 0; i < std::ssize(kept_); ++i)
        to[i] = sums[kept_[i]] + (bias != nullptr ? bias[i % out_] : 0);
    }
  });
}

}  // namespace stepgrad
