#include <stepgrad/core/simd/simd.hpp>
#include <stepgrad/quant/kernels/oscillation.hpp>

namespace stepgrad::quant {
namespace {

using namespace simd;

/// An average that decays stops at 0, short of the slow subnormal floats.
STEPGRAD_INLINE Floats moved_towards(Floats average, Floats value, float momentum) {
  const Floats moved = average + (value - average) * momentum;
  return xsimd::select(xsimd::abs(moved) < Floats(1e-20F), Floats(0.F), moved);
}

void track(const OscillationStep& given, int64_t begin, int64_t end) {
  const OscillationStep step = given;  // So that no store can change it.
  const Floats zero(0.F);
  const Floats one(1.F);
  for_each_vector(end - begin, [&](int64_t offset, int64_t count) STEPGRAD_INLINE_LAMBDA {
    const int64_t i = begin + offset;
    const auto was_frozen = load(step.frozen + i, count) > zero;
    const Floats average = load(step.average + i, count);
    const Floats direction = load(step.direction + i, count);
    const Floats code = load(step.code + i, count);
    const Floats change = xsimd::select(was_frozen, zero, code - load(step.last_code + i, count));
    const Floats reversed = xsimd::select(change * direction < zero, one, zero);
    const Floats frequency =
        moved_towards(load(step.frequency + i, count), reversed, step.momentum);
    const auto frozen = was_frozen | (frequency > Floats(step.threshold));
    const Floats usual_code =
        xsimd::nearbyint((average - step.first_code) / step.code_stride) * step.code_stride +
        step.first_code;
    store(step.last_code + i, code, count);
    store(step.direction + i, xsimd::select(change == zero, direction, change), count);
    store(step.frequency + i, frequency, count);
    store(step.average + i,
          xsimd::select(frozen, usual_code, moved_towards(average, code, step.momentum)), count);
    store(step.frozen + i, xsimd::select(frozen, one, zero), count);
  });
}

constexpr OscillationKernels oscillation_kernels{track};

}  // namespace
}  // namespace stepgrad::quant

template <>
const stepgrad::quant::OscillationKernels&
stepgrad::kernels_for<stepgrad::quant::OscillationKernels, stepgrad::simd::isa>() {
  return quant::oscillation_kernels;
}
