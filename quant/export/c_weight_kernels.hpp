#pragma once

// The C of the layers with weights.

#include <stepgrad/quant/export/c_window_kernels.hpp>

namespace stepgrad::quant::c::kernel {

inline constexpr Kernel weights{0, {}, R"c(
/* Weights stay packed, `bits` each, from the lowest bit of each byte. */
typedef struct {
  const uint8_t *packed;
  int32_t bits;
  int32_t stride; /* What is stored is the code divided by this. */
  const uint8_t *zero;
  int32_t zero_varies; /* Whether each output channel has a zero of its own. */
} weights;
)c"};

inline constexpr Kernel dot{0, {&weights}, R"c(
/* The sum of (x[i * step] - x_zero) * (weight[first + i] - zero) for i below `count`. Conversion
 * proved from the weights that no such sum overflows. */
typedef int32_t dot_product(const weights *w, int32_t first, int32_t zero, const uint8_t *x,
                            int32_t step, int32_t x_zero, int32_t count);
)c"};

inline constexpr Kernel dot_bytes{64, {&dot}, R"c(
static int32_t dot_bytes(const weights *w, int32_t first, int32_t zero, const uint8_t *x,
                         int32_t step, int32_t x_zero, int32_t count) {
  const uint8_t *byte = w->packed + first;
  int32_t sum = 0;
  for (int32_t at = 0; count > 0; --count, at += step) sum += (x[at] - x_zero) * (*byte++ - zero);
  return sum;
}
)c"};

inline constexpr Kernel dot_nibbles{176, {&dot}, R"c(
static int32_t dot_nibbles(const weights *w, int32_t first, int32_t zero, const uint8_t *x,
                           int32_t step, int32_t x_zero, int32_t count) {
  const uint8_t *byte = w->packed + (first >> 1);
  int32_t sum = 0, at = 0;
  if ((first & 1) && count > 0) {
    sum = (x[0] - x_zero) * ((*byte++ >> 4) - zero);
    at = step;
    --count;
  }
  for (; count > 1; count -= 2, at += 2 * step, ++byte) {
    sum += (x[at] - x_zero) * ((*byte & 15) - zero);
    sum += (x[at + step] - x_zero) * ((*byte >> 4) - zero);
  }
  return count > 0 ? sum + (x[at] - x_zero) * ((*byte & 15) - zero) : sum;
}
)c"};

inline constexpr Kernel dot_bits{144, {&dot}, R"c(
static int32_t dot_bits(const weights *w, int32_t first, int32_t zero, const uint8_t *x,
                        int32_t step, int32_t x_zero, int32_t count) {
  const int32_t bits = w->bits, mask = (1 << bits) - 1, start = first * bits;
  const uint8_t *byte = w->packed + (start >> 3);
  int32_t held = *byte++ >> (start & 7), held_bits = 8 - (start & 7), sum = 0;
  for (int32_t at = 0; count > 0; --count, at += step) {
    if (held_bits < bits) {
      held |= (int32_t)*byte++ << held_bits;
      held_bits += 8;
    }
    sum += (x[at] - x_zero) * ((held & mask) * w->stride - zero);
    held >>= bits;
    held_bits -= bits;
  }
  return sum;
}
)c"};

inline constexpr Kernel linear{160, {&dot, &rounding}, R"c(
typedef struct {
  int32_t rows, inputs, outputs, zero;
  const weights *weights; /* [outputs][inputs] */
  dot_product *dot;
  const rounding *rounding;
} linear_layer;

static void linear(const linear_layer *layer, const uint8_t *x, void *y) {
  const weights *w = layer->weights;
  writer out = {layer->rounding, y, 0, 0, 0};
  for (int32_t row = 0; row < layer->rows; ++row, x += layer->inputs) {
    for (int32_t c = 0; c < layer->outputs; ++c) {
      write_sum(&out, layer->dot(w, c * layer->inputs, w->zero[w->zero_varies ? c : 0], x, 1,
                                 layer->zero, layer->inputs));
    }
  }
}
)c"};

inline constexpr Kernel convolution{464, {&dot, &rounding, &windows}, R"c(
typedef struct {
  const geometry *shape;
  int32_t groups, group_inputs, group_outputs, taps, zero;
  const weights *weights; /* [output channels][taps][group_inputs] */
  dot_product *dot;
  const rounding *rounding;
} convolution_layer;

/* One row of a patch. Where its inputs are evenly spaced, that is a single dot product. */
static int32_t convolve_row(const convolution_layer *layer, const window *row, int32_t tap,
                            int32_t zero, const uint8_t *x) {
  const int32_t depth = layer->group_inputs;
  int32_t sum = 0;
  if (row->tap_step == 1 && (depth == 1 || row->step == depth)) {
    return layer->dot(layer->weights, tap * depth, zero, x, depth == 1 ? row->step : 1,
                      layer->zero, row->count * depth);
  }
  for (int32_t i = 0; i < row->count; ++i) {
    sum += layer->dot(layer->weights, (tap + i * row->tap_step) * depth, zero, x + i * row->step,
                      1, layer->zero, depth);
  }
  return sum;
}

static void convolution(const convolution_layer *layer, const uint8_t *x, void *y) {
  const weights *w = layer->weights;
  writer out = {layer->rounding, y, 0, 0, 0};
  for (patch p = {0}; next_patch(layer->shape, &p);) {
    const window *down = &p.along[1], *back = &p.along[2];
    for (int32_t group = 0, c = 0; group < layer->groups; ++group) {
      const uint8_t *corner = x + p.first + group * layer->group_inputs;
      for (const int32_t end = c + layer->group_outputs; c < end; ++c) {
        const int32_t zero = w->zero[w->zero_varies ? c : 0], tap = c * layer->taps + p.tap;
        int32_t sum = 0;
        for (int32_t k = 0; k < back->count; ++k) {
          for (int32_t j = 0; j < down->count; ++j) {
            sum += convolve_row(layer, &p.along[0], tap + k * back->tap_step + j * down->tap_step,
                                zero, corner + k * back->step + j * down->step);
          }
        }
        write_sum(&out, sum);
      }
    }
  }
}
)c"};

inline constexpr Kernel embedding{232, {&weights, &rounding}, R"c(
typedef struct {
  int32_t count, rows, width;
  const weights *weights;   /* [rows][width] */
  const rounding *rounding; /* With constants for each row. */
} embedding_layer;

/* Returns 0 if an index has no row. */
static int embedding(const embedding_layer *layer, const int32_t *indices, void *y) {
  const weights *w = layer->weights;
  writer out = {layer->rounding, y, 0, 0, 0};
  for (int32_t n = 0; n < layer->count; ++n) {
    const int32_t row = indices[n];
    if (row < 0 || row >= layer->rows) return 0;
    out.constant = row;
    for (int32_t i = 0; i < layer->width; ++i) {
      const int32_t bit = (row * layer->width + i) * w->bits;
      int32_t held = w->packed[bit >> 3];
      if ((bit & 7) + w->bits > 8) held |= (int32_t)w->packed[(bit >> 3) + 1] << 8;
      held = (held >> (bit & 7)) & ((1 << w->bits) - 1);
      write_sum(&out, held * w->stride - w->zero[w->zero_varies ? row : 0]);
    }
  }
  return 1;
}
)c"};

}  // namespace stepgrad::quant::c::kernel
