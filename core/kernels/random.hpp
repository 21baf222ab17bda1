#pragma once

#include <cstdint>

namespace stepgrad {

/// Random numbers come in blocks of 32 words: the first, then the second, output of
/// Threefry-2x32-20 (Salmon et al. 2011) for 16 successive counters. No lane count changes that
/// order.
inline constexpr int random_block = 32;

/// Each fills `blocks` whole blocks, from block number `first` of the stream that `key` names.
struct RandomKernels {
  void (*bits)(uint32_t* out, uint64_t key, uint64_t first, int64_t blocks);
  void (*uniform)(float* out, uint64_t key, uint64_t first, int64_t blocks);  ///< In [0, 1).
  void (*normal)(float* out, uint64_t key, uint64_t first, int64_t blocks);
};

}  // namespace stepgrad
