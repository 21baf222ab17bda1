#pragma once

#include <vector>

namespace stepgrad {

/// The instruction sets that kernels are compiled for. `baseline` is SSE2 or NEON. `avx2` includes
/// FMA; `avx512` includes BW, DQ, VL and VNNI.
enum class Isa { baseline, avx2, avx512 };

const char* to_string(Isa isa);

/// Those that this processor runs, slowest first.
std::vector<Isa> available_isas();

/// The one in use: the fastest, unless the variable `STEPGRAD_ISA` or `set_isa` chose another.
Isa active_isa();
/// For the whole process. No op may be running.
void set_isa(Isa isa);

/// A family of kernels is a struct of function pointers, filled in by a `.simd.cpp` file, which the
/// build compiles once for each instruction set.
template <class Family, Isa isa>
const Family& kernels_for();

/// The family as compiled for the instruction set in use.
template <class Family>
const Family& kernels() {
#ifdef __x86_64__
  const Isa isa = active_isa();
  if (isa == Isa::avx512) return kernels_for<Family, Isa::avx512>();
  if (isa == Isa::avx2) return kernels_for<Family, Isa::avx2>();
#endif
  return kernels_for<Family, Isa::baseline>();
}

}  // namespace stepgrad
