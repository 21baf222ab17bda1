#include <stepgrad/core/kernels/channels.hpp>
#include <stepgrad/core/kernels/lanes.hpp>

namespace stepgrad {
namespace {

using namespace simd;

constexpr int64_t band = 16;  // Rows that are summed in registers.

template <class V>
struct Sums {
  V plain = V(0), products = V(0);

  STEPGRAD_INLINE void add(const ChannelBlock& block, int64_t i, V center) {
    const V d = read<V>(block.x + i) - center;
    const V w = block.dy != nullptr ? read<V>(block.dy + i) : d;
    plain += w;
    products += w * d;
  }
};

void sum_one_channel(const ChannelBlock block, float* sum, float* product) {
  const Floats center(*block.center);
  Sums<Floats> even, odd;
  Sums<float> rest;
  int64_t i = 0;
  for (; i + lanes + lanes <= block.positions; i += lanes + lanes) {
    even.add(block, i, center);
    odd.add(block, i + lanes, center);
  }
  for (; i + lanes <= block.positions; i += lanes) even.add(block, i, center);
  for (; i < block.positions; ++i) rest.add(block, i, *block.center);
  *sum = sum_lanes(even.plain + odd.plain) + rest.plain;
  *product = sum_lanes(even.products + odd.products) + rest.products;
}

void sum(const ChannelBlock& given, float* sums, float* products) {
  const ChannelBlock block = given;
  if (block.channels == 1) return sum_one_channel(block, sums, products);
  for (int64_t first = 0; first < block.positions; first += band) {
    const int64_t last = smaller(first + band, block.positions);
    by_vectors_then_floats(block.channels, [&]<class V>(int64_t c) STEPGRAD_INLINE_LAMBDA {
      const V center = read<V>(block.center + c);
      Sums<V> part;
      for (int64_t row = first; row < last; ++row)
        part.add(block, row * block.channels + c, center);
      write(sums + c, first == 0 ? part.plain : part.plain + read<V>(sums + c));
      write(products + c, first == 0 ? part.products : part.products + read<V>(products + c));
    });
  }
}

void combine(const ChannelBlock& given, const float* slope, const float* shift, const float* gain,
             float* out) {
  const ChannelBlock block = given;
  const auto apply = [&]<class V>(int64_t i, V center, V a, V b, V c) STEPGRAD_INLINE_LAMBDA {
    const V value = (read<V>(block.x + i) - center) * a + b;
    write(out + i, block.dy != nullptr ? value + read<V>(block.dy + i) * c : value);
  };
  if (block.channels == 1) {
    const float center = *block.center, a = *slope, b = *shift, c = *gain;
    return by_vectors_then_floats(block.positions, [&]<class V>(int64_t i) STEPGRAD_INLINE_LAMBDA {
      apply(i, V(center), V(a), V(b), V(c));
    });
  }
  for (int64_t row = 0; row < block.positions; ++row) {
    by_vectors_then_floats(block.channels, [&]<class V>(int64_t c) STEPGRAD_INLINE_LAMBDA {
      apply(row * block.channels + c, read<V>(block.center + c), read<V>(slope + c),
            read<V>(shift + c), read<V>(gain + c));
    });
  }
}

}  // namespace

template <>
const ChannelKernels& kernels_for<ChannelKernels, simd::isa>() {
  static constexpr ChannelKernels family{sum, combine};
  return family;
}

}  // namespace stepgrad
