#include <stepgrad/core/kernels/pooling.hpp>
#include <stepgrad/core/simd/bytes.hpp>

namespace stepgrad {
namespace {

using namespace simd;

/// One vector of outputs, and its window.
struct Output {
  int64_t pixel, index, channel, count;
  const int64_t* taps;
  int64_t tap_count, channels;

  int64_t input(int64_t tap) const { return taps[tap] * channels + channel; }
};

template <class T, class Body>
STEPGRAD_INLINE void for_each_output(const PoolImage& whole, Body body) {
  const PoolImage image = whole;
  for (int64_t pixel = 0; pixel < image.pixels; ++pixel) {
    const int64_t* taps = image.taps + image.starts[pixel];
    const int64_t tap_count = image.starts[pixel + 1] - image.starts[pixel];
    for_each_vector<T>(image.channels, [&](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
      body(Output{pixel, pixel * image.channels + c, c, count, taps, tap_count, image.channels});
    });
  }
}

template <class T>
void max(const PoolImage& image, const T* input, const T* signs, T* output, void* choices,
         bool small) {
  for_each_output<T>(image, [=](const Output& out) STEPGRAD_INLINE_LAMBDA {
    const Batch<T> sign = load(signs + out.channel, out.count);
    Batch<T> best = load(input + out.input(0), out.count);
    Batch<T> choice(T{0});
    Batch<T> tap(T{0});
    for (int64_t k = 1; k < out.tap_count; ++k) {
      const Batch<T> value = load(input + out.input(k), out.count);
      const auto better = (value * sign > best * sign) | xsimd::isnan(value);
      tap += T{1};
      best = xsimd::select(better, value, best);
      choice = xsimd::select(better, tap, choice);
    }
    store(output + out.index, best, out.count);
    if constexpr (sizeof(T) == sizeof(float)) {
      if (small)
        return store_bytes(static_cast<uint8_t*>(choices) + out.index, xsimd::to_int(choice),
                           out.count);
    }
    store(static_cast<T*>(choices) + out.index, choice, out.count);
  });
}

template <class T>
void average(const PoolImage& image, const T* input, T* output) {
  for_each_output<T>(image, [&](const Output& out) STEPGRAD_INLINE_LAMBDA {
    Batch<T> sum(T{0});
    for (int64_t k = 0; k < out.tap_count; ++k) sum += load(input + out.input(k), out.count);
    store(output + out.index, sum / static_cast<T>(image.divisors[out.pixel]), out.count);
  });
}

template <class T>
STEPGRAD_INLINE Batch<T> load_choices(const void* choices, bool small, const Output& out) {
  if constexpr (sizeof(T) == sizeof(float)) {
    if (small)
      return xsimd::to_float(
          load_bytes(static_cast<const uint8_t*>(choices) + out.index, out.count));
  }
  return load(static_cast<const T*>(choices) + out.index, out.count);
}

template <class T>
void backward(const PoolImage& image, const T* grad, const void* choices, bool small,
              T* input_grad) {
  const Batch<T> zero(T{0});
  for_each_output<T>(image, [&](const Output& out) STEPGRAD_INLINE_LAMBDA {
    Batch<T> share = load(grad + out.index, out.count);
    if (choices == nullptr) share /= static_cast<T>(image.divisors[out.pixel]);
    Batch<T> until_choice = choices != nullptr ? load_choices<T>(choices, small, out) : zero;
    const Batch<T> step(choices != nullptr ? T{1} : T{0});
    for (int64_t k = 0; k < out.tap_count; ++k, until_choice -= step) {
      T* to = input_grad + out.input(k);
      store(to, load(to, out.count) + xsimd::select(until_choice == zero, share, zero), out.count);
    }
  });
}

template <class T>
constexpr PoolKernels<T> family{max<T>, average<T>, backward<T>};

}  // namespace

template <>
const PoolKernels<float>& kernels_for<PoolKernels<float>, simd::isa>() {
  return family<float>;
}
template <>
const PoolKernels<double>& kernels_for<PoolKernels<double>, simd::isa>() {
  return family<double>;
}

}  // namespace stepgrad
