#pragma once

#include <stepgrad/core/kernels/gemm.hpp>
#include <stepgrad/core/products/geometry.hpp>
#include <stepgrad/core/tensor/allocator.hpp>
#include <stepgrad/core/tensor/codes.hpp>

namespace stepgrad {

/// One group of one product of a plan, with its weights packed for an integer kernel. `Element` is
/// what the kernel reads from the input: uint8 or int16.
template <class Element>
class IntegerGemm {
 public:
  static constexpr int64_t block_rows = 48;

  /// `max_steps` bounds the depth that the kernel may sum at once. `input_zero` is the value that
  /// stands for 0 in the padded input.
  IntegerGemm(const GemmKernel<Element, int32_t>& kernel, int64_t max_steps,
              const ConvPlan::Product& product, int64_t group, const Codes& weight,
              int32_t input_zero);

  /// Writes the exact sums of `count` rows, at most a block, which begin at `input + rows[i]`. Row
  /// i of the result begins at `sums + sum_rows[i]`.
  void run_block(const Element* input, const int64_t* rows, int64_t count, int32_t* sums,
                 const int64_t* sum_rows) const;

  /// Keeps int16 weights as bytes too, if they fit. A single row then reads half as much.
  void prepare_for_single_rows() requires(sizeof(Element) == 2);

 private:
  GemmKernel<Element, int32_t> kernel_;
  int64_t max_steps_, columns_;
  std::vector<int64_t> steps_;
  std::vector<int32_t> initial_;
  Block panels_;
  std::vector<int8_t> small_panels_;
  void (*multiply_small_)(const GemmBlock<Element, int32_t>&) = nullptr;
};

}  // namespace stepgrad
