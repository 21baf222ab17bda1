#pragma once

#include <stepgrad/core/products/depthwise.hpp>
#include <stepgrad/core/products/integer_gemm.hpp>
#include <stepgrad/core/products/winograd.hpp>

namespace stepgrad {

/// Some pixels of a product of codes, while they are still in the cache.
struct SumBlock {
  const int32_t* sums;  ///< [pixels, channels]: sum((x - x_zero) * (w - w_zero)), exactly.
  int64_t offset;       ///< Where they belong in a channels-last output.
  int64_t pixels, channels;
};

using UseSums = FunctionRef<void(const SumBlock&)>;

/// A Linear or convolution of codes, with its weights packed once. Training and the integer model
/// both run this. It may serve many threads at once.
class IntegerConvolution {
 public:
  /// `weight` has one zero, or one for each index of its output-channel axis. No input byte may
  /// exceed `input_top`, and the caller makes sure that every sum fits in int32.
  IntegerConvolution(const ConvGeometry& geometry, const Codes& weight, int32_t input_zero,
                     int input_top);

  /// Spends memory to speed up a Linear at batch size 1.
  void prepare_for_single_rows() {
    for (auto& gemm : pairs_) gemm.prepare_for_single_rows();
  }

  /// Convolves `batch` channels-last examples, and hands each block of sums to `use`, perhaps on
  /// several threads.
  void run(const uint8_t* input, int64_t batch, UseSums use) const;

 private:
  template <class Element, class Compute>
  void run_blocks(const uint8_t* input, int64_t batch, UseSums use, Compute compute) const;
  template <class Element, class Compute>
  void run_examples(const uint8_t* input, int64_t first_example, int64_t examples, UseSums use,
                    Compute compute) const;
  int64_t pixel_cost() const;
  void run_bands(const uint8_t* input, int64_t batch, UseSums use) const;

  ConvGeometry geometry_;
  ConvPlan plan_;
  int32_t input_zero_;
  // Only one of these is used. Each lists the groups of the first product, then of the next.
  std::vector<IntegerGemm<uint8_t>> quads_;
  std::vector<IntegerGemm<int16_t>> pairs_;
  std::vector<DepthwiseProduct> depthwise_;
  std::optional<WinogradConvolution<uint8_t>> winograd_;
};

/// The largest |byte - zero| that the codes allow.
int64_t largest_magnitude(const Codes& codes);

}  // namespace stepgrad
