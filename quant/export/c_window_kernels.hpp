#pragma once

// The C that finds the inputs under each output pixel, and the poolings.

#include <stepgrad/quant/export/c_kernels.hpp>

namespace stepgrad::quant::c::kernel {

inline constexpr Kernel windows{336, {}, R"c(
/* One spatial axis of a convolution or pooling. */
typedef struct {
  int32_t inputs, outputs, kernel, stride, padding, dilation;
} axis;

/* What an output sees along an axis: `count` inputs from `first`, which meet the kernel's taps
 * from `tap`. Padding is real zero and adds nothing to a sum, so it is left out. */
typedef struct {
  int32_t count, first, step, tap, tap_step;
  int32_t padded_count;
} window;

/* Images are channels-last: all the channels of a pixel lie together. */
typedef struct {
  window (*window_at)(const axis *along, int32_t output);
  const axis *axes; /* From the fastest in memory: width, height, depth. */
  int32_t rank, channels, images;
} geometry;

/* An output pixel's windows, with places and steps counted in elements and taps of the whole. */
typedef struct {
  int32_t first, tap;
  window along[3];
  int32_t at[3], image; /* The next pixel. */
} patch;

/* Moves to the next output pixel, from a patch of zeros. Returns 0 after the last. */
static int next_patch(const geometry *shape, patch *p) {
  static const axis unit = {1, 1, 1, 1, 0, 1};
  int32_t pitch = shape->channels, tap_pitch = 1, carry = 1;
  if (p->image == shape->images) return 0;
  p->first = p->tap = 0;
  for (int a = 0; a < 3; ++a) {
    const axis *along = a < shape->rank ? &shape->axes[a] : &unit;
    window w = shape->window_at(along, p->at[a]);
    if (w.count > 0) {
      p->first += w.first * pitch;
      p->tap += w.tap * tap_pitch;
    }
    w.step = w.count > 1 ? w.step * pitch : pitch;
    w.tap_step = w.count > 1 ? w.tap_step * tap_pitch : tap_pitch;
    p->along[a] = w;
    pitch *= along->inputs;
    tap_pitch *= along->kernel;
    carry = carry && ++p->at[a] == along->outputs;
    if (carry) p->at[a] = 0;
  }
  p->first += p->image * pitch;
  p->image += carry;
  return 1;
}
)c"};

inline constexpr Kernel sliding_window{128, {&windows}, R"c(
static window sliding_window(const axis *along, int32_t output) {
  const int32_t start = output * along->stride - along->padding;
  const int32_t room = along->inputs + along->padding - start;
  window w = {along->kernel, start, along->dilation, 0, 1, along->kernel};
  if (room < w.padded_count) w.padded_count = room;
  for (; w.count > 0 && w.first < 0; --w.count, ++w.tap) w.first += w.step;
  while (w.count > 0 && w.first + (w.count - 1) * w.step >= along->inputs) --w.count;
  return w;
}
)c"};

inline constexpr Kernel transposed_window{144, {&windows}, R"c(
/* An output meets input i at tap t when output + padding = i * stride + t * dilation. */
static window transposed_window(const axis *along, int32_t output) {
  window w = {0, 0, 1, 0, 1, 0};
  for (int32_t tap = 0; tap < along->kernel; ++tap) {
    const int32_t place = output + along->padding - tap * along->dilation;
    const int32_t input = place / along->stride;
    if (place < 0 || input * along->stride != place || input >= along->inputs) continue;
    if (++w.count == 1) {
      w.first = input;
      w.tap = tap;
    } else if (w.count == 2) {
      w.step = input - w.first;
      w.tap_step = tap - w.tap;
    }
  }
  return w;
}
)c"};

inline constexpr Kernel adaptive_window{64, {&windows}, R"c(
static window adaptive_window(const axis *along, int32_t output) {
  const int32_t first = output * along->inputs / along->outputs;
  const int32_t end = ((output + 1) * along->inputs + along->outputs - 1) / along->outputs;
  const window w = {end - first, first, 1, 0, 1, end - first};
  return w;
}
)c"};

inline constexpr Kernel max_pool{224, {&windows}, R"c(
/* Rounding keeps order, so pooling can wait for the codes. Where a negative batch-norm weight
 * came in between, `minimum` marks the channel; it is null if there is none. */
static void max_pool_$code(const geometry *shape, const uint8_t *minimum, const $code_t *x,
                           $code_t *y) {
  for (patch p = {0}; next_patch(shape, &p);) {
    for (int32_t c = 0; c < shape->channels; ++c) {
      const int reversed = minimum && minimum[c];
      $code_t best = x[p.first + c];
      for (int32_t k = 0; k < p.along[2].count; ++k) {
        for (int32_t j = 0; j < p.along[1].count; ++j) {
          const $code_t *row = x + p.first + c + k * p.along[2].step + j * p.along[1].step;
          for (int32_t i = 0; i < p.along[0].count; ++i) {
            const $code_t code = row[i * p.along[0].step];
            if (reversed ? code < best : code > best) best = code;
          }
        }
      }
      *y++ = best;
    }
  }
}
)c"};

inline constexpr Kernel average_pool{288, {&windows, &rounding}, R"c(
typedef struct {
  const geometry *shape;
  int32_t zero, count_padding;
  int32_t numerator; /* The sums are the means times this. */
  const rounding *rounding;
} average_pool_layer;

static void average_pool(const average_pool_layer *layer, const uint8_t *x, void *y) {
  writer out = {layer->rounding, y, 0, 0, 0};
  for (patch p = {0}; next_patch(layer->shape, &p);) {
    int32_t divisor = 1;
    for (int a = 0; a < 3; ++a) {
      divisor *= layer->count_padding ? p.along[a].padded_count : p.along[a].count;
    }
    const int32_t factor = (layer->numerator + divisor / 2) / divisor;
    for (int32_t c = 0; c < layer->shape->channels; ++c) {
      int32_t sum = 0;
      for (int32_t k = 0; k < p.along[2].count; ++k) {
        for (int32_t j = 0; j < p.along[1].count; ++j) {
          const uint8_t *row = x + p.first + c + k * p.along[2].step + j * p.along[1].step;
          for (int32_t i = 0; i < p.along[0].count; ++i) {
            sum += row[i * p.along[0].step] - layer->zero;
          }
        }
      }
      write_sum(&out, sum * factor);
    }
  }
}
)c"};

}  // namespace stepgrad::quant::c::kernel
