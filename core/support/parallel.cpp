#include <algorithm>
#include <chrono>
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

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// OpenMP's threads spin while they wait. If other programs want the cores too, each loop then
/// waits out whole time slices. So after such a wait we run alone for a while, and longer if it
/// recurs.
class Backoff {
 public:
  bool running_alone(Clock::time_point now) const { return now < resume_; }

  void record(Clock::time_point start, Clock::duration shortest_part) {
    const Clock::time_point end = Clock::now();
    const Clock::duration waited = end - start - shortest_part;
    if (waited < 1ms || waited < 3 * shortest_part) return;
    pause_ = start - resume_ < 4 * waited ? std::min<Clock::duration>(4 * pause_, 500ms) : 1ms;
    resume_ = end + pause_;
  }

 private:
  Clock::time_point resume_{};
  Clock::duration pause_ = 1ms;
};
thread_local Backoff backoff;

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

  const Clock::time_point start = Clock::now();
  const bool together = !backoff.running_alone(start);

  const int parts = static_cast<int>(std::min<int64_t>(worthwhile, get_num_threads()));
  std::vector<std::exception_ptr> failures(parts);  // An exception must not leave an OpenMP region.
  std::vector<Clock::duration> durations(parts);
#pragma omp parallel for schedule(static, 1) num_threads(parts) if (together)
  for (int part = 0; part < parts; ++part) {
    const Clock::time_point begun = Clock::now();
    inside_parallel_for = true;
    try {
      body(count * part / parts, count * (part + 1) / parts);
    } catch (...) {
      failures[part] = std::current_exception();
    }
    inside_parallel_for = false;
    durations[part] = Clock::now() - begun;
  }
  if (together) backoff.record(start, *std::min_element(durations.begin(), durations.end()));
  for (const auto& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace stepgrad
