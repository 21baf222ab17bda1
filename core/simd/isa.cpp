#include <atomic>
#include <cstdlib>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <string_view>

namespace stepgrad {
namespace {

Isa find_available(std::string_view name, const char* asked_by) {
  std::string names;
  for (const Isa isa : available_isas()) {
    if (name == to_string(isa)) return isa;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", to_string(isa));
  }
  throw ValueError(fmt::format("{}: got '{}', expected one that this processor runs: {}", asked_by,
                               name, names));
}

Isa default_isa() {
  const char* forced = std::getenv("STEPGRAD_ISA");
  if (forced == nullptr || *forced == '\0') return available_isas().back();
  return find_available(forced, "STEPGRAD_ISA");
}

std::atomic<Isa>& chosen_isa() {
  static std::atomic<Isa> isa = default_isa();
  return isa;
}

}  // namespace

const char* to_string(Isa isa) {
  if (isa == Isa::baseline) return "baseline";
  return isa == Isa::avx2 ? "avx2" : "avx512";
}

std::vector<Isa> available_isas() {
  std::vector<Isa> isas{Isa::baseline};
#ifdef __x86_64__
  // Unlike xsimd 8's detection, the compiler's asks whether the system saves the wide registers.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
  isas.push_back(Isa::avx2);
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    isas.push_back(Isa::avx512);
  }
#endif
  return isas;
}

Isa active_isa() { return chosen_isa().load(std::memory_order_relaxed); }
void set_isa(Isa isa) { chosen_isa() = find_available(to_string(isa), "set_isa"); }

}  // namespace stepgrad
