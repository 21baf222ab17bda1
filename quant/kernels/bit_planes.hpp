#pragma once

#include <cstdint>

namespace stepgrad::quant {

/// Values seen as a matrix with a row for each bit of a word, and the [planes, columns] words.
struct BitPlanes {
  int64_t length, columns;
  int planes, word_bytes;
};

/// Each works on the `tile` columns from `first` on, or on as many as are left.
struct BitPlaneKernels {
  static constexpr int tile = 128;
  /// Values take 1 or 2 bytes. Returns all of them ORed together.
  uint16_t (*pack)(const BitPlanes&, int64_t first, const void* values, int value_bytes,
                   void* words);
  void (*unpack)(const BitPlanes&, int64_t first, const void* words, uint16_t* values);
};

}  // namespace stepgrad::quant
