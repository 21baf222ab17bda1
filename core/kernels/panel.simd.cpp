#include <stepgrad/core/kernels/panel.hpp>
#include <stepgrad/core/simd/bytes.hpp>

namespace stepgrad {
namespace {

using namespace simd;

/// Row by row, so that memory is read in order. `reader(k)` gives the vectors of row k.
template <class Element, class Reader>
STEPGRAD_INLINE void pack(float* panels, const Element* b, PanelRows rows, Reader reader) {
  constexpr int64_t rows_ahead = 6;
  const int64_t last = (rows.columns - 1) / rows.panel_columns * rows.panel_columns;
  const int64_t last_stride = (rows.columns - last + lanes - 1) / lanes * lanes;
  for (int64_t k = 0; k < rows.count; ++k) {
    const Element* row = b + rows.offsets[k];
    const Element* ahead = b + rows.offsets[smaller(k + rows_ahead, rows.count - 1)];
    const auto read = reader(k);
    for (int64_t j = 0; j <= last; j += rows.panel_columns) {
      __builtin_prefetch(ahead + j);
      float* to = panels + j * rows.count + k * (j < last ? rows.panel_columns : last_stride);
      for_each_vector(smaller(rows.panel_columns, rows.columns - j),
                      [&](int64_t i, int64_t count)
                          STEPGRAD_INLINE_LAMBDA { store(to + i, read(row + j + i, count)); });
    }
  }
}

void from_floats(float* panels, const float* b, const PanelRows& rows) {
  pack(panels, b, rows, [](int64_t) STEPGRAD_INLINE_LAMBDA {
    return [](const float* from, int64_t count)
               STEPGRAD_INLINE_LAMBDA { return load(from, count); };
  });
}

void from_bytes(float* panels, const uint8_t* b, const PanelRows& rows, const int32_t* zero,
                const float* scale, int64_t step) {
  pack(panels, b, rows, [=](int64_t k) STEPGRAD_INLINE_LAMBDA {
    return [zero = Ints(zero[k * step]), scale = Floats(scale[k * step])](
               const uint8_t* from, int64_t count) STEPGRAD_INLINE_LAMBDA {
      return xsimd::to_float(load_bytes(from, count) - zero) * scale;
    };
  });
}

}  // namespace

template <>
const PanelKernels& kernels_for<PanelKernels, simd::isa>() {
  static constexpr PanelKernels family{from_floats, from_bytes};
  return family;
}

}  // namespace stepgrad
