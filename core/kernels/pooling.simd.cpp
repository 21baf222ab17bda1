#include <stepgrad/core/kernels/pooling.hpp>
#include <stepgrad/core/simd/bytes.hpp>

namespace stepgrad {
namespace {

using namespace simd;

/// One vector of outputs, and its window. Where `fixed_taps` is not 0, the compiler knows its size.
template <int fixed_taps>
struct Output {
  int64_t pixel, index, channel, count;
  const int64_t* taps;
  int64_t any_taps, channels;

  int64_t tap_count() const { return fixed_taps > 0 ? fixed_taps : any_taps; }
  int64_t input(int64_t tap) const { return taps[tap] * channels + channel; }
};

template <class T, class Body>
STEPGRAD_INLINE void for_each_output(const PoolImage& whole, Body body) {
  const PoolImage image = whole;
  for (int64_t pixel = image.first; pixel < image.last; ++pixel) {
    const int64_t* taps = image.taps + image.starts[pixel];
    const int64_t tap_count = image.starts[pixel + 1] - image.starts[pixel];
    const int64_t index = pixel * image.channels;
    if (tap_count == 4) {
      const int64_t four[4]{taps[0], taps[1], taps[2], taps[3]};
      for_each_vector<T>(image.channels, [&](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
        body(Output<4>{pixel, index + c, c, count, four, 4, image.channels});
      });
    } else {
      for_each_vector<T>(image.channels, [&](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
        body(Output<0>{pixel, index + c, c, count, taps, tap_count, image.channels});
      });
    }
  }
}

template <class T>
void max(const PoolImage& image, const T* input, const T* signs, T* output, void* choices,
         bool small) {
  for_each_output<T>(image, [=](const auto& out) STEPGRAD_INLINE_LAMBDA {
    const Batch<T> sign = load(signs + out.channel, out.count);
    Batch<T> best = load(input + out.input(0), out.count);
    Batch<T> highest = best * sign;
    Batch<T> choice(T{0});
    Batch<T> tap(T{0});
    const int64_t taps = out.tap_count();
    _Pragma("GCC unroll 3") for (int64_t k = 1; k < taps; ++k) {
      const Batch<T> value = load(input + out.input(k), out.count);
      const Batch<T> signed_value = value * sign;
      // NOLINTNEXTLINE(misc-redundant-expression): NaN beats everything.
      const auto better = (signed_value.data > highest.data) | (value.data != value.data);
      highest = better ? signed_value.data : highest.data;
      tap += T{1};
      best = better ? value.data : best.data;
      choice = better ? tap.data : choice.data;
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
  for_each_output<T>(image, [&](const auto& out) STEPGRAD_INLINE_LAMBDA {
    const auto at = [&](int64_t k)
                        STEPGRAD_INLINE_LAMBDA { return load(input + out.input(k), out.count); };
    Batch<T> sum(T{0});
    int64_t k = 0;
    for (; k + 4 <= out.tap_count(); k += 4) sum += (at(k) + at(k + 1)) + (at(k + 2) + at(k + 3));
    for (; k < out.tap_count(); ++k) sum += at(k);
    store(output + out.index, sum / static_cast<T>(image.divisors[out.pixel]), out.count);
  });
}

template <class T, class Output>
STEPGRAD_INLINE Batch<T> load_choices(const void* choices, bool small, const Output& out) {
  if constexpr (sizeof(T) == sizeof(float)) {
    if (small)
      return xsimd::to_float(
          load_bytes(static_cast<const uint8_t*>(choices) + out.index, out.count));
  }
  return load(static_cast<const T*>(choices) + out.index, out.count);
}

template <class T, class Choice>
void send_to_choices(const PoolImage& whole, const T* grad, const Choice* choices, T* input_grad) {
  const PoolImage image = whole;
  for (int64_t pixel = image.first, i = pixel * image.channels; pixel < image.last; ++pixel) {
    const int64_t* taps = image.taps + image.starts[pixel];
    for (int64_t c = 0; c < image.channels; ++c, ++i)
      input_grad[taps[static_cast<int64_t>(choices[i])] * image.channels + c] += grad[i];
  }
}

template <class T>
void backward(const PoolImage& image, const T* grad, const void* choices, bool small,
              T* input_grad) {
  const int64_t taps_in_all = image.starts[image.last] - image.starts[image.first];
  // One at a time is quicker if a window has more taps than a vector has lanes, or if the channels
  // fill only part of a vector.
  const bool wide_windows = taps_in_all > lanes_of<T> * (image.last - image.first);
  if (choices != nullptr && (wide_windows || image.channels < lanes_of<T>)) {
    if (small)
      return send_to_choices(image, grad, static_cast<const uint8_t*>(choices), input_grad);
    return send_to_choices(image, grad, static_cast<const T*>(choices), input_grad);
  }
  const Batch<T> zero(T{0});
  for_each_output<T>(image, [&](const auto& out) STEPGRAD_INLINE_LAMBDA {
    Batch<T> share = load(grad + out.index, out.count);
    if (choices == nullptr) share /= static_cast<T>(image.divisors[out.pixel]);
    Batch<T> until_choice = choices != nullptr ? load_choices<T>(choices, small, out) : zero;

    const Batch<T> step(choices != nullptr ? T{1} : T{0});
    const int64_t taps = out.tap_count();
    _Pragma("GCC unroll 4") for (int64_t k = 0; k < taps; ++k, until_choice -= step) {
      T* to = input_grad + out.input(k);
      store(to,
            load(to, out.count) + Batch<T>(until_choice.data == zero.data ? share.data : zero.data),
            out.count);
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
