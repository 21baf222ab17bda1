#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

namespace command {

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A bar with the time left. It draws nothing unless the output is a terminal.
class ProgressBar {
 public:
  /// `done` steps were taken before now.
  explicit ProgressBar(int64_t total, int64_t done = 0) : total_(total), first_(done) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void update(int64_t done) {
    constexpr int width = 30;
    constexpr double redraw_seconds = 0.1;
    if (!on_terminal_ || clock_.seconds() - drawn_at_ < redraw_seconds) return;
    drawn_at_ = clock_.seconds();
    const auto left = static_cast<int64_t>(drawn_at_ * static_cast<double>(total_ - done) /
                                           static_cast<double>(done - first_));
    fmt::print("\r\033[K[{:-<{}}] {:3}%  {}:{:02} left", std::string(done * width / total_, '#'),
               width, 100 * done / total_, left / 60, left % 60);
    std::fflush(stdout);
  }

  /// Makes room for a line of text.
  void erase() const {
    if (on_terminal_) std::fputs("\r\033[K", stdout);
    std::fflush(stdout);
  }

 private:
  int64_t total_, first_;
  bool on_terminal_ = isatty(STDOUT_FILENO) != 0;
  Stopwatch clock_;
  double drawn_at_ = 0;
};

}  // namespace command
