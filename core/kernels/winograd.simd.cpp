#include <stepgrad/core/kernels/winograd.hpp>
#include <stepgrad/core/simd/bytes.hpp>

namespace stepgrad {
namespace {

using namespace simd;

template <class In, class Out>
STEPGRAD_INLINE Batch<Out> read(const In* from, int64_t count, int32_t zero) {
  if constexpr (sizeof(In) == sizeof(float)) {
    return load(from, count);
  } else if constexpr (sizeof(Out) == sizeof(float)) {
    return xsimd::to_float(load_bytes(from, count) - zero);
  } else {
    return load_bytes_as_halves(from) - static_cast<int16_t>(zero);
  }
}

/// B^T d B, where B^T takes (a, b, c, d) to (a - c, b + c, c - b, b - d).
template <class In, class Out>
void transform_input(const In* const* pixels, int64_t channels, int32_t zero, Out* out) {
  for_each_vector<Out>(channels, [=](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
    Batch<Out> rows[4][4];
    STEPGRAD_UNROLL for (int i = 0; i < 4; ++i) {
      Batch<Out> d[4];
      STEPGRAD_UNROLL for (int j = 0; j < 4; ++j) d[j] =
          read<In, Out>(pixels[4 * i + j] + c, count, zero);
      rows[i][0] = d[0] - d[2];
      rows[i][1] = d[1] + d[2];
      rows[i][2] = d[2] - d[1];
      rows[i][3] = d[1] - d[3];
    }
    STEPGRAD_UNROLL for (int j = 0; j < 4; ++j) {
      Out* to = out + j * channels + c;
      store(to, rows[0][j] - rows[2][j], count);
      store(to + 4 * channels, rows[1][j] + rows[2][j], count);
      store(to + 8 * channels, rows[2][j] - rows[1][j], count);
      store(to + 12 * channels, rows[1][j] - rows[3][j], count);
    }
  });
}

/// A^T m A, where A^T takes (a, b, c, d) to (a + b + c, b - c - d).
template <class T>
void transform_output(const T* in, int64_t channels, const T* bias, T* const* pixels) {
  T* const to[4] = {pixels[0], pixels[1], pixels[2], pixels[3]};
  for_each_vector(channels, [=](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
    Batch<T> rows[4][2];
    STEPGRAD_UNROLL for (int i = 0; i < 4; ++i) {
      Batch<T> m[4];
      STEPGRAD_UNROLL for (int j = 0; j < 4; ++j) m[j] =
          load(in + (4 * i + j) * channels + c, count);
      rows[i][0] = m[0] + m[1] + m[2];
      rows[i][1] = m[1] - m[2] - m[3];
    }
    const auto finish = [&](int pixel, Batch<T> y) STEPGRAD_INLINE_LAMBDA {
      if constexpr (std::is_integral_v<T>) y = y >> 2;
      store(to[pixel] + c, bias != nullptr ? y + load(bias + c, count) : y, count);
    };
    STEPGRAD_UNROLL for (int j = 0; j < 2; ++j) {
      finish(j, rows[0][j] + rows[1][j] + rows[2][j]);
      finish(2 + j, rows[1][j] - rows[2][j] - rows[3][j]);
    }
  });
}

/// A g A^T, where A takes (a, b) to (a, a + b, a - b, -b).
void transform_output_grad(const float* const* pixels, int64_t channels, float* out) {
  for_each_vector(channels, [=](int64_t c, int64_t count) STEPGRAD_INLINE_LAMBDA {
    const auto row = [&](int i, Floats a, Floats b) STEPGRAD_INLINE_LAMBDA {
      float* to = out + int64_t{4} * i * channels + c;
      store(to, a, count);
      store(to + channels, a + b, count);
      store(to + 2 * channels, a - b, count);
      store(to + 3 * channels, -b, count);
    };
    Floats g[4];
    STEPGRAD_UNROLL for (int i = 0; i < 4; ++i) g[i] = load(pixels[i] + c, count);
    row(0, g[0], g[1]);
    row(1, g[0] + g[2], g[1] + g[3]);
    row(2, g[0] - g[2], g[1] - g[3]);
    row(3, -g[2], -g[3]);
  });
}

}  // namespace

template <>
const WinogradKernels& kernels_for<WinogradKernels, simd::isa>() {
  static constexpr WinogradKernels family{transform_input<float, float>,
                                          transform_input<uint8_t, float>,
                                          transform_input<uint8_t, int16_t>,
                                          transform_output_grad,
                                          transform_output<float>,
                                          transform_output<int32_t>,
                                          lanes_of<int16_t>};
  return family;
}

}  // namespace stepgrad
