#include <algorithm>
#include <exception>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace stepgrad {
namespace {

// Starting and joining a team costs about as much as streaming this many floats.
constexpr int64_t min_cost_per_thread = 24'000;
constexpr int max_threads = 1024;

thread_local int chosen_threads = 0;
thread_local bool inside_parallel_for = false;

}  // namespace

int get_num_threads() {
#ifdef _OPENMP
  return chosen_threads > 0 ? chosen_threads : omp_get_max_threads();
#else
  return 1;
#endif
}

void set_num_threads(int threads) {
  STEPGRAD_CHECK(threads >= 1 && threads <= max_threads, ValueError,
                 "set_num_threads: got {}, expected 1 to {}", threads, max_threads);
  chosen_threads = threads;
}

void parallel_for(int64_t count, int64_t item_cost, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const int64_t worthwhile = std::min(count, count * item_cost / min_cost_per_thread);
  if (worthwhile < 2 || inside_parallel_for || get_num_threads() == 1) return body(0, count);

  const int parts = static_cast<int>(std::min<int64_t>(worthwhile, get_num_threads()));
  std::vector<std::exception_ptr> failures(parts);  // An exception must not leave an OpenMP region.
#pragma omp parallel for schedule(static, 1) num_threads(parts)
  for (int part = 0; part < parts; ++part) {
    inside_parallel_for = true;
    try {
      body(count * part / parts, count * (part + 1) / parts);
    } catch (...) {
      failures[part] = std::current_exception();
    }
    inside_parallel_for = false;
  }
  for (const auto& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace stepgrad
