#include <algorithm>
#include <stepgrad/core/products/integer_gemm.hpp>
#include <stepgrad/core/products/panel.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>

namespace stepgrad {
namespace {

/// Writes `byte - zero` for each of `count` weights, and returns the sum of those.
template <class Weight, class Where>
int32_t center(Weight* __restrict to, const uint8_t* __restrict bytes, int64_t count, int32_t zero,
               Where where) {
  int32_t sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t byte = bytes[where(i)];
    to[i] = static_cast<Weight>(byte - zero);
    sum += byte;
  }
  return sum - zero * static_cast<int32_t>(count);
}

}  // namespace

template <class Element>
IntegerGemm<Element>::IntegerGemm(const GemmKernel<Element, int32_t>& kernel, int64_t max_steps,
                                  const ConvPlan::Product& product, int64_t group,
                                  const Codes& weight, int32_t input_zero)
    : kernel_(kernel),
      max_steps_(max_steps),
      columns_(product.weight.columns.count()),
      initial_(columns_) {
  // The kernel reads the input a word at a time along each run of adjacent elements. Where the last
  // word of a run holds something else as well, that meets a weight of 0.
  using Weight = std::make_signed_t<Element>;
  constexpr int64_t per_word = 4 / sizeof(Element);
  const int64_t run = product.input.columns.run();
  const int64_t run_words = ceil_div(run, per_word);
  const int64_t runs = run == 0 ? 0 : product.input.columns.count() / run;
  if (runs > 0) steps_ = product.input.columns.run_starts().then(run_words, per_word).all();
  const int64_t depth = std::ssize(steps_);

  const uint8_t* bytes =
      weight.bytes.data<uint8_t>() + product.weight.start + product.weight.batches[group];
  const bool adjacent = product.weight.rows.run() == product.weight.rows.count();
  const auto taps = adjacent ? std::vector<int64_t>() : product.weight.rows.all();
  const std::vector<int64_t> words = Offsets(depth, 1).all();
  const std::vector<int64_t> columns = Offsets(kernel.panel_columns, depth).all();
  panels_ = Block(depth * panel_stride(kernel, columns_) * 4);

  const int64_t width = kernel.panel_columns;
  parallel_for(ceil_div(columns_, width), width * depth * 2, [&](int64_t begin, int64_t end) {
    const Block centered(width * depth * 4);
    std::fill_n(centered.get<int32_t>(), width * depth, 0);
    for (int64_t first = begin * width; first < std::min(end * width, columns_); first += width) {
      const int64_t count = std::min(width, columns_ - first);
      for (int64_t j = first; j < first + count; ++j) {
        const uint8_t* column = bytes + product.weight.columns[j];
        const int32_t zero = weight.zero[(group * columns_ + j) % weight.zero.size()];
        int64_t sum = 0;
        for (int64_t r = 0; r < runs; ++r) {
          Weight* to = centered.get<Weight>() + ((j - first) * depth + r * run_words) * per_word;
          sum += adjacent ? center(to, column + r * run, run, zero, [](int64_t i) { return i; })
                          : center(to, column, run, zero,
                                   [tap = &taps[r * run]](int64_t i) { return tap[i]; });
        }
        // sum((x - zero) * w) = sum(x * w) - zero * sum(w)
        initial_[j] = static_cast<int32_t>(-input_zero * sum);
      }
      pack_panel(panels_.get<int32_t>() + first * depth, panel_stride(kernel, count),
                 centered.get<int32_t>(), words.data(), depth, columns.data(), count);
    }
  });
}

template <class Element>
void IntegerGemm<Element>::prepare_for_single_rows() requires(sizeof(Element) == 2) {
  const auto* first = panels_.get<int16_t>();
  const auto* last = first + 2 * std::ssize(steps_) * panel_stride(kernel_, columns_);
  small_panels_.assign(first, last);
  if constexpr (sizeof(Element) == 2) {  // Clang 14 instantiates this in spite of the constraint.
    if (std::equal(first, last, small_panels_.begin()))
      multiply_small_ = kernels<GemmKernels>().small_pairs.multiply;
  }
}

template <class Element>
void IntegerGemm<Element>::run_block(const Element* input, const int64_t* rows, int64_t count,
                                     int32_t* sums, const int64_t* sum_rows) const {
  const int64_t depth = std::ssize(steps_);
  const bool small = count == 1 && multiply_small_ != nullptr;
  for (int64_t column = 0; column < columns_; column += kernel_.panel_columns) {
    const int64_t width = std::min(kernel_.panel_columns, columns_ - column);

    const int64_t stride = panel_stride(kernel_, width);
    for (int64_t step = 0; step == 0 || step < depth; step += max_steps_) {
      const int64_t word = column * depth + step * stride;
      const void* panel = small ? static_cast<const void*>(small_panels_.data() + 2 * word)
                                : panels_.get<int32_t>() + word;
      (small ? multiply_small_ : kernel_.multiply)(
          {input, rows, steps_.data() + step, panel, stride, sums + column, sum_rows, count,
           std::min(max_steps_, depth - step), width, &initial_[column], step > 0});
    }
  }
}

template class IntegerGemm<uint8_t>;
template class IntegerGemm<int16_t>;

}  // namespace stepgrad
