#include <algorithm>
#include <stepgrad/core/kernels/winograd.hpp>
#include <stepgrad/core/products/partial_sums.hpp>
#include <stepgrad/core/products/winograd.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

// The transforms of this many tiles stay in the second-level cache.
constexpr int64_t usual_tiles = 24;
constexpr int64_t block_tiles = 32;

using Four = float __attribute__((vector_size(16)));

/// 2G, which has no fractions, takes (a, b, c) to (2a, a + b + c, a - b + c, 2c).
std::array<Four, 4> spread(Four a, Four b, Four c) { return {a + a, a + c + b, a + c - b, c + c}; }

/// The transpose of 2G, over `length` columns.
void gather(const float* __restrict in, int64_t in_step, float* __restrict out, int64_t out_step,
            int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    const float b = in[in_step + i];
    const float c = in[2 * in_step + i];
    out[i] = 2 * in[i] + b + c;
    out[out_step + i] = b - c;
    out[2 * out_step + i] = b + c + 2 * in[3 * in_step + i];
  }
}

/// Adds what one stretch of bands gives to the gradient of the transformed weights, [16, in, out].
template <class In, class Transform>
void add_transformed_grad(const ConvGeometry& geometry, const In* input, int32_t zero,
                          Transform transform_input, const float* output_grad, int64_t begin,
                          int64_t end, float* sums) {
  const auto& kernel = kernels<GemmKernels>().floats;
  const int64_t in = geometry.input[1];
  const int64_t out = geometry.output[1];
  const int64_t in_stride = winograd_tile_stride(in);
  const int64_t out_stride = winograd_tile_stride(out);
  const Block inputs(block_tiles * in_stride * 4);
  const Block grads(block_tiles * out_stride * 4);
  const std::vector<In> padding(in, static_cast<In>(zero));
  const std::vector<float> no_grad(out);
  const auto rows = Offsets(in, 1).all();
  const auto steps = Offsets(block_tiles, in_stride).all();
  const auto sum_rows = Offsets(in, out).all();

  WinogradTile tile(geometry, begin);
  const int64_t tiles = (end - begin) * WinogradTile::per_band(geometry);
  for (int64_t first = 0; first == 0 || first < tiles; first += block_tiles) {
    const int64_t count = std::min(block_tiles, tiles - first);
    for (int64_t i = 0; i < count; ++i, tile.advance()) {
      transform_input(tile.input_pixels(input, padding.data()).data(), in, zero,
                      inputs.get<float>() + i * in_stride);
      float* grad = grads.get<float>() + i * out_stride;
      kernels<WinogradKernels>().output_grad(
          tile.output_pixels(output_grad, 0, no_grad.data()).data(), out, grad);
      std::fill(grad + winograd_points * out, grad + out_stride, 0.F);
    }
    for (int64_t point = 0; point < winograd_points; ++point) {
      for (int64_t column = 0; column < out; column += kernel.panel_columns) {
        kernel.multiply({inputs.get<float>() + point * in, rows.data(), steps.data(),
                         grads.get<float>() + point * out + column, out_stride,
                         sums + point * in * out + column, sum_rows.data(), in, count,
                         std::min(kernel.panel_columns, out - column), nullptr, first > 0});
      }
    }
  }
}

}  // namespace

template <class In>
WinogradConvolution<In>::WinogradConvolution(const ConvGeometry& geometry, const Tensor& weight,
                                             int32_t input_zero)
    : geometry_(geometry), input_zero_(input_zero) {
  if constexpr (exact) {
    kernel_ = kernels<GemmKernels>().pairs;
  } else {
    kernel_ = kernels<GemmKernels>().floats;
  }
  const int64_t in = geometry.input[1];
  const int64_t out = geometry.output[1];
  const int64_t columns = panel_stride(kernel_, out);
  steps_ = in / per_word;
  point_size_ = steps_ * columns + 16;
  panels_ = Block(winograd_points * point_size_ * 4);
  words_ = Offsets(steps_, per_word).all();
  rows_ = Offsets(block_tiles, winograd_tile_stride(in)).all();
  sum_rows_ = Offsets(block_tiles, winograd_tile_stride(out)).all();
  padding_.assign(in, static_cast<In>(input_zero));

  // A transposed convolution is an ordinary one with its taps reversed and its channels exchanged.
  const Shape& strides = weight.strides();
  const int out_axis = geometry.transposed ? 1 : 0;
  std::array<const float*, 9> taps;
  for (int tap = 0; tap < 9; ++tap)
    taps[tap] = weight.data<float>() + tap / 3 * strides[2] + tap % 3 * strides[3];
  if (geometry.transposed) std::reverse(taps.begin(), taps.end());
  parallel_for(steps_, columns * per_word * 24, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin * per_word; k < end * per_word; ++k)
      pack_filters(taps, strides[1 - out_axis], strides[out_axis], k);
  });
}

/// Transforms the filters of input channel `k` into the panels, four output channels at a time.
template <class In>
void WinogradConvolution<In>::pack_filters(const std::array<const float*, 9>& taps, int64_t in_step,
                                           int64_t out_step, int64_t k) {
  const int64_t out = geometry_.output[1];
  const int64_t columns = panel_stride(kernel_, out);
  for (int64_t column = 0; column < columns; column += 4) {
    std::array<Four, 9> g{};
    for (int64_t j = 0; j < std::min<int64_t>(4, out - column); ++j) {
      const int64_t filter = (column + j) * out_step + k * in_step;
      for (size_t tap = 0; tap < 9; ++tap) g[tap][j] = taps[tap][filter];
    }
    const std::array rows{spread(g[0], g[1], g[2]), spread(g[3], g[4], g[5]),
                          spread(g[6], g[7], g[8])};
    const int64_t first = column / kernel_.panel_columns * kernel_.panel_columns;
    const int64_t width = std::min(kernel_.panel_columns, columns - first);
    Element* to = panels_.get<Element>() +
                  (first * steps_ + k / per_word * width + column - first) * per_word +
                  k % per_word;
    for (int64_t x = 0; x < 4; ++x) {
      const auto points = spread(rows[0][x], rows[1][x], rows[2][x]);
      for (int64_t y = 0; y < 4; ++y) {
        const Four u = exact ? points[y] : points[y] / 4;
        for (int j = 0; j < 4; ++j)
          to[((4 * y + x) * point_size_ + j) * per_word] = static_cast<Element>(u[j]);
      }
    }
  }
}

template <class In>
int64_t WinogradConvolution<In>::band_cost() const {
  return WinogradTile::per_band(geometry_) * steps_ * geometry_.output[1] * 2;
}

template <class In>
void WinogradConvolution<In>::run(const In* input, int64_t begin, int64_t end, const Sum* bias,
                                  Sum* output) const {
  const auto& transforms = kernels<WinogradKernels>();
  const int64_t in = geometry_.input[1];
  const int64_t out = geometry_.output[1];
  const int64_t out_stride = winograd_tile_stride(out);
  const Block inputs(block_tiles * winograd_tile_stride(in) * int64_t{sizeof(Element)});
  const Block sums((block_tiles * out_stride + out) * 4);
  Sum* const discarded = sums.get<Sum>() + block_tiles * out_stride;

  WinogradTile reading(geometry_, begin);
  WinogradTile writing(geometry_, begin);
  const int64_t origin = writing.output_offset();
  for (int64_t left = (end - begin) * WinogradTile::per_band(geometry_); left > 0;) {
    const int64_t count =
        left <= block_tiles ? left : usual_tiles;  // No last block of a tile or two.
    left -= count;
    for (int64_t i = 0; i < count; ++i, reading.advance()) {
      const auto pixels = reading.input_pixels(input, padding_.data());
      if constexpr (exact) {
        transforms.input_pairs(pixels.data(), in, input_zero_, inputs.get<Element>() + rows_[i]);
      } else {
        transforms.input_floats(pixels.data(), in, 0, inputs.get<Element>() + rows_[i]);
      }
    }
    for (int64_t point = 0; point < winograd_points; ++point) {
      for (int64_t column = 0; column < out; column += kernel_.panel_columns) {
        const int64_t width = std::min(kernel_.panel_columns, out - column);
        kernel_.multiply({inputs.get<Element>() + point * in, rows_.data(), words_.data(),
                          panels_.get<Sum>() + point * point_size_ + column * steps_,
                          panel_stride(kernel_, width), sums.get<Sum>() + point * out + column,
                          sum_rows_.data(), count, steps_, width, nullptr, false});
      }
    }
    for (int64_t i = 0; i < count; ++i, writing.advance()) {
      const auto pixels = writing.output_pixels(output, origin, discarded);
      if constexpr (exact) {
        transforms.output_ints(sums.get<Sum>() + sum_rows_[i], out, bias, pixels.data());
      } else {
        transforms.output_floats(sums.get<Sum>() + sum_rows_[i], out, bias, pixels.data());
      }
    }
  }
}

template class WinogradConvolution<float>;
template class WinogradConvolution<uint8_t>;

Tensor winograd_weight_grad(const ConvGeometry& geometry, const Tensor& x, const Tensor& grad) {
  Tensor result = empty_in_order(geometry.weight, {2, 3, 1, 0}, float32);
  auto* weight_grad = result.mutable_data<float>();
  const Tensor upstream = in_format(grad, MemoryFormat::channels_last);
  const auto* output_grad = upstream.data<float>();
  const Tensor input = in_format(x, MemoryFormat::channels_last);
  auto codes = codes_of(input);
  if (codes && codes->axis) codes.reset();
  const void* data = codes ? codes->bytes.raw_data() : input.raw_data();
  const auto& transforms = kernels<WinogradKernels>();

  // Threads share the batch in slices that depend on the shapes alone.
  const int64_t bands = geometry.input[0] * WinogradTile::bands_per_example(geometry);
  const int64_t tiles = bands * WinogradTile::per_band(geometry);
  const int64_t size = geometry.input[1] * geometry.output[1];
  int64_t slices = 1;
  while (slices < 16 && tiles / slices >= 256 * slices) slices *= 2;
  const PartialSums<float> partial(weight_grad, 9 * size, slices);
  parallel_for(slices, tiles / slices * size * 2, [&](int64_t begin, int64_t end) {
    const Block memory((winograd_points + 4) * size * 4);
    auto* const sums = memory.get<float>();
    float* const row = sums + winograd_points * size;
    for (int64_t slice = begin; slice < end; ++slice) {
      const int64_t first = bands * slice / slices;
      const int64_t last = bands * (slice + 1) / slices;
      if (codes) {
        add_transformed_grad(geometry, static_cast<const uint8_t*>(data), codes->zero[0],
                             transforms.input_bytes, output_grad, first, last, sums);
      } else {
        add_transformed_grad(geometry, static_cast<const float*>(data), 0, transforms.input_floats,
                             output_grad, first, last, sums);
      }
      for (int64_t y = 0; y < 4; ++y) {
        gather(sums + 4 * y * size, size, row, size, size);
        std::copy_n(row, 3 * size, sums + 3 * y * size);
      }
      gather(sums, 3 * size, partial.part(slice), 3 * size, 3 * size);
    }
  });
  const float factor = (codes ? codes->scale[0] : 1) / 4;
  partial.add_up();
  for (int64_t i = 0; i < 9 * size; ++i) weight_grad[i] *= factor;
  return result;
}

}  // namespace stepgrad
