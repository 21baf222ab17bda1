#pragma once

// On NEON, xsimd divides floats and takes their roots by refining an estimate, as 32-bit Arm must.
// That is off in the last bit and gives NaN at infinity. 64-bit Arm has the exact instructions.

#include <xsimd/xsimd.hpp>

namespace xsimd::kernel {

template <>
inline batch<float, neon64> div<neon64>(const batch<float, neon64>& a,
                                        const batch<float, neon64>& b,
                                        requires_arch<neon>) noexcept {
  return vdivq_f32(a, b);
}

template <>
inline batch<float, neon64> sqrt<neon64>(const batch<float, neon64>& x,
                                         requires_arch<neon>) noexcept {
  return vsqrtq_f32(x);
}

}  // namespace xsimd::kernel
