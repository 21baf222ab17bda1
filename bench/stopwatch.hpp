#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Times single calls.
class Stopwatch {
 public:
  template <class Body>
  void time(const Body& body) {
    const Clock::time_point start = Clock::now();
    body();
    durations_.push_back(Seconds(Clock::now() - start).count());
  }

  size_t runs() const { return durations_.size(); }
  /// In seconds.
  double median() {
    std::sort(durations_.begin(), durations_.end());
    return durations_[runs() / 2];
  }

 private:
  std::vector<double> durations_;
};

/// A measurement ends when its time is up and it has a few runs.
class Deadline {
 public:
  explicit Deadline(double seconds) : seconds_(seconds) {}
  bool passed(size_t runs) const { return runs >= 3 && Clock::now() - start_ >= seconds_; }

 private:
  Clock::time_point start_ = Clock::now();
  Seconds seconds_;
};

}  // namespace bench
