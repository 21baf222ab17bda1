#pragma once

// The C that exported models are made of: rounding, inputs, and the layers without weights or
// windows. It may not shift a negative number, or count on `int` having more than 16 bits.

#include <array>
#include <string_view>

namespace stepgrad::quant::c {

struct Kernel {
  int code_bytes;  ///< At most, in Thumb-2 at -Os. tests/peers/check_cortex_m.py holds it to that.
  std::array<const Kernel*, 3> needs;
  std::string_view text;  ///< `$code` stands for uint8 or int32.
};

namespace kernel {

inline constexpr Kernel rounding{336, {}, R"c(
/* How a layer turns its sums into codes. Scales, bias, batch norm and ReLU are all in here:
 *
 *     code = clamp(round((sum * multiplier + offset) / 2^shift) + zero, low, high)
 */
typedef struct {
  const int32_t *multiplier;
  const int64_t *offset;
  const uint8_t *shift;
  const int32_t *low, *high;
  int32_t bounds_vary; /* If not, low and high have one element. */
  int32_t zero;
  int32_t period, repeat; /* Each of `period` constants serves `repeat` outputs, in a cycle. */
  int32_t even;           /* If 1, an odd code is raised by 1. */
  int32_t wide;           /* Whether codes are int32_t and not uint8_t. */
} rounding;

/* Where a layer has got to in its output, which it writes from first to last. */
typedef struct {
  const rounding *how;
  void *codes;
  int32_t written, constant, repeated;
} writer;

/* value / 2^shift to the nearest integer, with ties to even. */
static int64_t round_shift(int64_t value, int shift) {
  uint64_t size = (uint64_t)(value < 0 ? -value : value);
  if (shift > 0) size = (size + ((uint64_t)1 << (shift - 1)) - 1 + ((size >> shift) & 1)) >> shift;
  return value < 0 ? -(int64_t)size : (int64_t)size;
}

static void write_sum(writer *out, int32_t sum) {
  const rounding *how = out->how;
  const int32_t c = out->constant, b = how->bounds_vary ? c : 0;
  int64_t code = round_shift((int64_t)sum * how->multiplier[c] + how->offset[c], how->shift[c]);
  code += how->zero;
  if (code < how->low[b]) code = how->low[b];
  if (code > how->high[b]) code = how->high[b];
  if (how->wide) {
    ((int32_t *)out->codes)[out->written++] = (int32_t)code;
  } else {
    ((uint8_t *)out->codes)[out->written++] = (uint8_t)(code + (code & how->even));
  }
  if (++out->repeated == how->repeat) {
    out->repeated = 0;
    out->constant = c + 1 == how->period ? 0 : c + 1;
  }
}
)c"};

inline constexpr Kernel read_pixels{80, {}, R"c(
/* Each channel has a table with the code of every pixel value. */
static void read_pixels(const uint8_t *tables, int32_t channels, int32_t size, const uint8_t *x,
                        uint8_t *y) {
  for (int32_t c = 0; c < channels; ++c, tables += 256) {
    for (int32_t i = 0; i < size; ++i) *y++ = tables[*x++];
  }
}
)c"};

inline constexpr Kernel read_pcm{112, {}, R"c(
/* Each channel lists, for every code, the lowest sample that reaches it. A binary search finds a
 * sample's code. */
static void read_pcm(const int32_t *lowest, int32_t channels, int32_t size, const int16_t *x,
                     uint8_t *y) {
  for (int32_t c = 0; c < channels; ++c, lowest += 256) {
    for (int32_t i = 0; i < size; ++i, ++x) {
      int code = 0;
      for (int bit = 128; bit > 0; bit >>= 1) {
        if (*x >= lowest[code + bit]) code += bit;
      }
      *y++ = (uint8_t)code;
    }
  }
}
)c"};

inline constexpr Kernel read_codes{64, {}, R"c(
/* Returns 0 if a code is not on the grid. */
static int read_codes(int32_t top, int32_t stride, int32_t size, const uint8_t *x, uint8_t *y) {
  for (int32_t i = 0; i < size; ++i) {
    if (x[i] > top || (x[i] & (stride - 1))) return 0;
    y[i] = x[i];
  }
  return 1;
}
)c"};

inline constexpr Kernel elementwise{0, {&rounding}, R"c(
/* A layer whose output i needs only element i of its inputs, a and perhaps b. */
typedef struct {
  int32_t size;
  int32_t a_zero, a_factor;
  int32_t b_zero, b_factor;
  const rounding *rounding;
} elementwise_layer;
)c"};

inline constexpr Kernel rescale{80, {&elementwise}, R"c(
static void rescale(const elementwise_layer *layer, const uint8_t *a, void *y) {
  writer out = {layer->rounding, y, 0, 0, 0};
  for (int32_t i = 0; i < layer->size; ++i) {
    write_sum(&out, (a[i] - layer->a_zero) * layer->a_factor);
  }
}
)c"};

inline constexpr Kernel add{96, {&elementwise}, R"c(
/* The factors bring both inputs to one fine scale. */
static void add(const elementwise_layer *layer, const uint8_t *a, const uint8_t *b, void *y) {
  writer out = {layer->rounding, y, 0, 0, 0};
  for (int32_t i = 0; i < layer->size; ++i) {
    write_sum(&out, (a[i] - layer->a_zero) * layer->a_factor +
                    (b[i] - layer->b_zero) * layer->b_factor);
  }
}
)c"};

inline constexpr Kernel multiply{96, {&elementwise}, R"c(
static void multiply(const elementwise_layer *layer, const uint8_t *a, const uint8_t *b, void *y) {
  writer out = {layer->rounding, y, 0, 0, 0};
  for (int32_t i = 0; i < layer->size; ++i) {
    write_sum(&out, (a[i] - layer->a_zero) * (b[i] - layer->b_zero));
  }
}
)c"};

inline constexpr Kernel look_up{40, {}, R"c(
/* Any function of one code is a table. */
static void look_up_$code(const $code_t *table, int32_t size, const uint8_t *x, $code_t *y) {
  for (int32_t i = 0; i < size; ++i) y[i] = table[x[i]];
}
)c"};

inline constexpr Kernel normalize{800, {&rounding}, R"c(
typedef struct {
  int32_t groups, group_size;
  int32_t variance_shift, fraction_bits;
  int64_t epsilon;
  const rounding *rounding;
} normalize_layer;

/* Rounds down, for values below 2^62. */
static int64_t square_root(int64_t value) {
  int64_t root = 0;
  for (int64_t bit = (int64_t)1 << 30; bit > 0; bit >>= 1) {
    if ((root + bit) * (root + bit) <= value) root += bit;
  }
  return root;
}

/* (x - mean) / deviation in fixed point. The moments are exact, and a group takes one division. */
static void normalize(const normalize_layer *layer, const uint8_t *x, void *y) {
  writer out = {layer->rounding, y, 0, 0, 0};
  const int32_t n = layer->group_size, widen = layer->variance_shift;
  for (int32_t group = 0; group < layer->groups; ++group, x += n) {
    int32_t total = 0;
    int64_t squares = 0;
    for (int32_t i = 0; i < n; ++i) {
      total += x[i];
      squares += (int32_t)x[i] * x[i];
    }
    const int64_t spread = n * squares - (int64_t)total * total; /* n^2 times the variance. */
    int64_t wide = (widen >= 0 ? spread << widen : spread >> -widen) + layer->epsilon;
    int32_t shift = 60 - widen / 2 - layer->fraction_bits;
    for (; wide < (int64_t)1 << 60; wide <<= 2) --shift;
    shift = shift < 1 ? 1 : shift > 62 ? 62 : shift;
    const int32_t reciprocal = (int32_t)(((int64_t)1 << 60) / square_root(wide));
    for (int32_t i = 0; i < n; ++i) {
      const int64_t v = (int64_t)(n * x[i] - total) * reciprocal + ((int64_t)1 << (shift - 1));
      write_sum(&out, (int32_t)(v >= 0 ? v >> shift : -1 - ((-1 - v) >> shift)));
    }
  }
}
)c"};

inline constexpr Kernel copy_axis{0, {}, R"c(
/* One loop of a copy. Steps are in elements. */
typedef struct {
  int32_t count, from_step, to_step;
} copy_axis;
)c"};

inline constexpr Kernel copy{176, {&copy_axis}, R"c(
/* Transposes, slices, broadcasts, pads and joins. The first axis is the innermost loop. */
static void copy_$code(const copy_axis *axes, int rank, const $code_t *x, $code_t *y) {
  int32_t at[8] = {0}, from = 0, to = 0;
  for (int a = 0; a < rank;) {
    for (int32_t i = 0; i < axes->count; ++i) {
      y[to + i * axes->to_step] = x[from + i * axes->from_step];
    }
    for (a = 1; a < rank; ++a) {
      from += axes[a].from_step;
      to += axes[a].to_step;
      if (++at[a] < axes[a].count) break;
      from -= at[a] * axes[a].from_step;
      to -= at[a] * axes[a].to_step;
      at[a] = 0;
    }
  }
}
)c"};

inline constexpr Kernel fill{32, {}, R"c(
static void fill_$code($code_t code, int32_t size, $code_t *y) {
  for (int32_t i = 0; i < size; ++i) y[i] = code;
}
)c"};

}  // namespace kernel
}  // namespace stepgrad::quant::c
