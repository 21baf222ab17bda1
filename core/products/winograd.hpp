#pragma once

#include <stepgrad/core/kernels/gemm.hpp>
#include <stepgrad/core/products/winograd_tiles.hpp>
#include <stepgrad/core/tensor/allocator.hpp>

namespace stepgrad {

/// A convolution that suits Winograd's method, with its weights transformed: floats to floats, or
/// bytes to exact int32 sums.
template <class In>
class WinogradConvolution {
 public:
  static constexpr bool exact = std::is_integral_v<In>;
  using Element = std::conditional_t<exact, int16_t, float>;
  using Sum = std::conditional_t<exact, int32_t, float>;

  /// `weight` is float32. For bytes it holds whole numbers, and four times any sum must fit int32.
  WinogradConvolution(const ConvGeometry& geometry, const Tensor& weight, int32_t input_zero = 0);

  /// Computes bands `begin` to `end`. `output` points at the first of them; `bias` may be null.
  void run(const In* input, int64_t begin, int64_t end, const Sum* bias, Sum* output) const;
  /// One band's work, for parallel_for.
  int64_t band_cost() const;

 private:
  static constexpr int64_t per_word = exact ? 2 : 1;  ///< Elements in 32 bits.

  void pack_filters(const std::array<const float*, 9>& taps, int64_t in_step, int64_t out_step,
                    int64_t k);

  ConvGeometry geometry_;
  GemmKernel<Element, Sum> kernel_;
  int32_t input_zero_;
  int64_t steps_, point_size_;
  Block panels_;
  std::vector<int64_t> words_;            ///< Where each step of a transformed input lies.
  std::vector<int64_t> rows_, sum_rows_;  ///< Where each tile of a block lies.
  std::vector<In> padding_;               ///< A pixel of real zeros.
};

/// The gradient of an ordinary convolution's weights.
Tensor winograd_weight_grad(const ConvGeometry& geometry, const Tensor& x, const Tensor& grad);

}  // namespace stepgrad
