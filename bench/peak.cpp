#include "peak.hpp"

#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>

#include "measure.hpp"

namespace bench {

#ifdef __x86_64__
namespace {

constexpr int repeats = 100'000;
constexpr int sums = 12;

// Assembly, so that no compiler sees that the work is idle. `\r` stands for each sum's register.
#define REPEATED(instructions)                                                                   \
  [] {                                                                                           \
    int left = repeats;                                                                          \
    asm volatile("vzeroall\n1:\n.irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions                 \
                 "\n.endr\ndec %0\njnz 1b\nvzeroupper"                                           \
                 : "+r"(left)                                                                    \
                 :                                                                               \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                \
  }

double rate(double seconds, int products_in_each, void (*loop)()) {
  const int threads = stepgrad::get_num_threads();
  const Timing timing = time_calls(seconds, [&] {
    stepgrad::parallel_for(threads, int64_t{repeats} * sums, [&](int64_t begin, int64_t end) {
      for (; begin < end; ++begin) loop();
    });
  });
  return 2.0 * products_in_each * sums * repeats * threads / timing.median_seconds;
}

}  // namespace

std::optional<Peak> measure_peak(double seconds) {
  switch (stepgrad::active_isa()) {
    case stepgrad::Isa::avx512:
      return Peak{rate(seconds, 16, REPEATED("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\r")),
                  rate(seconds, 64, REPEATED("vpdpbusd %%zmm14, %%zmm15, %%zmm\\r"))};
    case stepgrad::Isa::avx2:  // Its product of bytes saturates, so the exact one is of int16.
      return Peak{rate(seconds, 8, REPEATED("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\r")),
                  rate(seconds, 16,
                       REPEATED("vpmaddwd %%ymm14, %%ymm15, %%ymm13\n"
                                "vpaddd %%ymm13, %%ymm\\r, %%ymm\\r"))};
    default: return {};
  }
}
#else
std::optional<Peak> measure_peak(double /*seconds*/) { return {}; }
#endif

}  // namespace bench
