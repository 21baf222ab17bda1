#include <algorithm>
#include <stepgrad/core/kernels/decode.hpp>
#include <stepgrad/core/products/padded_input.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>

namespace stepgrad {

template <class T>
template <class CopyRun>
void PaddedInput<T>::pad(const ConvPlan& plan, const Shape& shape, T padding, CopyRun copy_run) {
  // The integer kernels read whole words, the last of which may reach past the end.
  constexpr int64_t overhang = 4;
  const int64_t size = shape[0] * plan.padded.example_size();
  memory_ = Block((size + overhang) * int64_t{sizeof(T)});
  T* const data = memory_.get<T>();
  data_ = data;
  std::fill_n(data + size, overhang, padding);
  if (!plan.pads) {
    return parallel_for(
        size, 1, [&](int64_t begin, int64_t end) { copy_run(data + begin, begin, end - begin); });
  }
  if (size == 0) return;

  // A line is the last spatial axis with its channels.
  const int last = shape.size() - 1;
  const int64_t line = shape[last] * shape[1];
  const int64_t padded_line = plan.padded[last] * shape[1];
  const int64_t before = plan.margin.back() * shape[1];
  const int64_t lines_per_image = size / shape[0] / padded_line;
  std::vector<int64_t> source_lines(lines_per_image);  // -1 for a line of padding.
  int64_t source_count = 0;
  for (int64_t i = 0; i < lines_per_image; ++i) {
    bool inside = true;
    int64_t rest = i;
    for (int axis = last - 1; axis >= 2; rest /= plan.padded[axis--]) {
      const int64_t position = rest % plan.padded[axis] - plan.margin[axis - 2];
      inside &= position >= 0 && position < shape[axis];
    }
    source_lines[i] = inside ? source_count++ : -1;
  }
  parallel_for(shape[0], size / shape[0], [&](int64_t begin, int64_t end) {
    T* unfilled = data + begin * lines_per_image * padded_line;
    for (int64_t image = begin; image < end; ++image) {
      for (int64_t i = 0; i < lines_per_image; ++i) {
        if (source_lines[i] < 0) continue;
        T* to = data + (image * lines_per_image + i) * padded_line + before;
        std::fill(unfilled, to, padding);
        copy_run(to, (image * source_count + source_lines[i]) * line, line);
        unfilled = to + line;
      }
    }
    std::fill(unfilled, data + end * lines_per_image * padded_line, padding);
  });
}

template <class T>
PaddedInput<T>::PaddedInput(const ConvPlan& plan, const Shape& shape, const T* values)
    : data_(values) {
  if (!plan.pads) return;
  pad(plan, shape, 0,
      [values](T* to, int64_t first, int64_t count) { std::copy_n(values + first, count, to); });
}

template <class T>
PaddedInput<T>::PaddedInput(const ConvPlan& plan, const Shape& shape, const uint8_t* bytes,
                            int32_t zero) {
  const auto& kernel = kernels<DecodeKernels>();
  if constexpr (std::is_same_v<T, uint8_t>) {
    data_ = bytes;
    const bool whole_words = shape[1] / plan.products[0].input.batches.count() % 4 == 0;
    if (!plan.pads && whole_words) return;
    pad(plan, shape, static_cast<T>(zero),
        [=](T* to, int64_t first, int64_t count) { std::copy_n(bytes + first, count, to); });
  } else if constexpr (std::is_same_v<T, int16_t>) {
    pad(plan, shape, 0,
        [&](T* to, int64_t first, int64_t count) { kernel.widen(to, bytes + first, count, zero); });
  } else if constexpr (std::is_same_v<T, float>) {
    pad(plan, shape, 0, [&](T* to, int64_t first, int64_t count) {
      kernel.decode(to, bytes + first, count, zero, 1, nullptr);
    });
  }
}

template class PaddedInput<uint8_t>;
template class PaddedInput<int16_t>;
template class PaddedInput<float>;
template class PaddedInput<double>;

}  // namespace stepgrad
