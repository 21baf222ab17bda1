// Sixteen values of one column are a 16 x 16 matrix of bits, and its transpose is sixteen bits of
// each plane. So packing and unpacking are the same transposition, with a column in each lane.
#include <stepgrad/core/simd/simd.hpp>
#include <stepgrad/quant/kernels/bit_planes.hpp>

namespace stepgrad::quant {
namespace {

using namespace simd;

constexpr int tile = BitPlaneKernels::tile;
using Halves = Batch<uint16_t>;
using Block = uint16_t[16][tile];

/// Swaps the two off-diagonal squares of this size in each square of twice the size.
template <int size>
STEPGRAD_INLINE void swap_squares(Halves* rows, uint16_t low_bits) {
  STEPGRAD_UNROLL
  for (int i = 0; i < 16; ++i) {
    if ((i & size) != 0) continue;
    const Halves difference = ((rows[i] >> size) ^ rows[i + size]) & Halves(low_bits);
    rows[i + size] ^= difference;
    rows[i] ^= difference << size;
  }
}

void transpose_bits(Block& block) {
  for (int column = 0; column < tile; column += lanes_of<uint16_t>) {
    Halves rows[16];
    STEPGRAD_UNROLL
    for (int i = 0; i < 16; ++i) rows[i] = load(&block[i][column]);
    swap_squares<8>(rows, 0x00FF);
    swap_squares<4>(rows, 0x0F0F);
    swap_squares<2>(rows, 0x3333);
    swap_squares<1>(rows, 0x5555);
    STEPGRAD_UNROLL
    for (int i = 0; i < 16; ++i) store(&block[i][column], rows[i]);
  }
}

/// The constant count of a whole tile lets the compiler vectorize the changes of width.
template <class Body>
STEPGRAD_INLINE void for_columns(int64_t count, Body body) {
  if (count >= tile) {
    for (int i = 0; i < tile; ++i) body(i);
  } else {
    for (int i = 0; i < count; ++i) body(i);
  }
}

template <class Word>
constexpr int blocks_of = (sizeof(Word) + 1) / 2;

/// How many values this row has from column `first` on.
template <class Word>
STEPGRAD_INLINE int64_t values_left(const BitPlanes& layout, int row, int64_t first) {
  if (row >= static_cast<int>(8 * sizeof(Word))) return 0;
  return smaller(layout.columns, layout.length - row * layout.columns) - first;
}

template <class Value, class Word>
uint16_t pack_tile(const BitPlanes& layout, int64_t first, const Value* values, Word* words) {
  alignas(64) Block blocks[blocks_of<Word>];
  uint16_t seen[tile] = {};
  for (int row = 0; row < 16 * blocks_of<Word>; ++row) {
    uint16_t* to = blocks[row / 16][row % 16];
    const int64_t count = values_left<Word>(layout, row, first);
    const int64_t start = row * layout.columns + first;
    if (count < tile) for_columns(tile, [&](int i) STEPGRAD_INLINE_LAMBDA { to[i] = 0; });
    for_columns(count, [&](int i) STEPGRAD_INLINE_LAMBDA { seen[i] |= to[i] = values[start + i]; });
  }
  for (Block& block : blocks) transpose_bits(block);
  const int64_t count = layout.columns - first;
  for (int plane = 0; plane < layout.planes; ++plane) {
    Word joined[tile];
    for_columns(tile, [&](int i) STEPGRAD_INLINE_LAMBDA {
      Word word = 0;
      STEPGRAD_UNROLL
      for (int part = 0; part < blocks_of<Word>; ++part)
        word |= static_cast<Word>(blocks[part][plane][i]) << (16 * part);
      joined[i] = word;
    });
    Word* to = words + plane * layout.columns + first;
    for_columns(count, [&](int i) STEPGRAD_INLINE_LAMBDA { to[i] = joined[i]; });
  }
  uint16_t all = 0;
  for (const uint16_t bits : seen) all |= bits;
  return all;
}

template <class Word>
void unpack_tile(const BitPlanes& layout, int64_t first, const Word* __restrict words,
                 uint16_t* __restrict values) {
  for (int part = 0; part < blocks_of<Word>; ++part) {
    alignas(64) Block block = {};
    for (int plane = 0; plane < layout.planes; ++plane) {
      const Word* from = words + plane * layout.columns + first;
      for_columns(layout.columns - first, [&](int i) STEPGRAD_INLINE_LAMBDA {
        block[plane][i] = static_cast<uint16_t>(from[i] >> (16 * part));
      });
    }
    transpose_bits(block);
    for (int row = 16 * part; row < 16 * (part + 1); ++row) {
      const int64_t start = row * layout.columns + first;
      for_columns(values_left<Word>(layout, row, first),
                  [&](int i) STEPGRAD_INLINE_LAMBDA { values[start + i] = block[row % 16][i]; });
    }
  }
}

template <class Body>
STEPGRAD_INLINE auto with_word(int bytes, Body body) {
  switch (bytes) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

uint16_t pack(const BitPlanes& layout, int64_t first, const void* values, int value_bytes,
              void* words) {
  return with_word(layout.word_bytes, [&]<class Word>(Word) {
    auto* to = static_cast<Word*>(words);
    return value_bytes == 1 ? pack_tile(layout, first, static_cast<const uint8_t*>(values), to)
                            : pack_tile(layout, first, static_cast<const uint16_t*>(values), to);
  });
}

void unpack(const BitPlanes& layout, int64_t first, const void* words, uint16_t* values) {
  with_word(layout.word_bytes, [&]<class Word>(Word) {
    unpack_tile(layout, first, static_cast<const Word*>(words), values);
  });
}

constexpr BitPlaneKernels bit_plane_kernels{pack, unpack};

}  // namespace
}  // namespace stepgrad::quant

template <>
const stepgrad::quant::BitPlaneKernels&
stepgrad::kernels_for<stepgrad::quant::BitPlaneKernels, stepgrad::simd::isa>() {
  return quant::bit_plane_kernels;
}
