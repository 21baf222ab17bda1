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
  // From the batch down to one block of pixels. `Element` is what the kernel reads, and `index`
  // names a product of the plan.
  template <class Element>
  void run_batch(const uint8_t* input, int64_t batch, UseSums use) const;
  template <class Element>
  void run_examples(const uint8_t* input, int64_t first_example, int64_t examples,
                    UseSums use) const;
  template <class Element>
  void run_pixels(size_t index, const Element* padded, int64_t begin, int64_t end, int64_t origin,
                  UseSums use) const;
  template <class Element>
  void sum_block(size_t index, const Element* padded, int64_t first, int64_t count,
                 const Block& sums) const;
  void run_winograd(const uint8_t* input, int64_t batch, UseSums use) const;
  int64_t pixel_cost() const;

  ConvGeometry geometry_;
  ConvPlan plan_;
  int32_t input_zero_;
  std::array<int64_t, IntegerGemm<uint8_t>::block_rows> sum_rows_;  ///< Where a block's rows begin.
  // Only one of these is used. Each lists the groups of the first product, then of the next.
  std::vector<IntegerGemm<uint8_t>> quads_;
  std::vector<IntegerGemm<int16_t>> pairs_;
  std::vector<DepthwiseProduct> depthwise_;
  std::optional<WinogradConvolution<uint8_t>> winograd_;
};

/// The largest |byte - zero| that the codes allow.
int64_t largest_magnitude(const Codes& codes);

}  // namespace stepgrad
