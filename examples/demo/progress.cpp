#include "demo/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

namespace demo {
namespace {

constexpr const char* erase_line = "\r\033[K";
constexpr int bar_width = 30;
constexpr double redraw_seconds = 0.1;

}  // namespace

Progress::Progress(int64_t epochs, int64_t steps_per_epoch)
    : epochs_(epochs),
      steps_per_epoch_(steps_per_epoch),
      on_terminal_(isatty(STDOUT_FILENO) != 0) {}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Progress::step(double loss) {
  epoch_loss_ += loss / static_cast<double>(steps_per_epoch_);
  if (++steps_ % steps_per_epoch_ == 0) {
    fmt::print("{}epoch {}/{}  loss {:.4f}  {:.1f} s\n", on_terminal_ ? erase_line : "",
               steps_ / steps_per_epoch_, epochs_, epoch_loss_, seconds());
    epoch_loss_ = 0;
  } else if (on_terminal_ && seconds() - drawn_at_ >= redraw_seconds) {
    draw_bar();
    drawn_at_ = seconds();
  }
  std::fflush(stdout);
}

void Progress::draw_bar() const {
  const double done = static_cast<double>(steps_) / static_cast<double>(epochs_ * steps_per_epoch_);
  const std::string filled(static_cast<size_t>(done * bar_width), '#');
  fmt::print("{}[{:-<{}}] {:3.0f}%  {:.0f} s left", erase_line, filled, bar_width, 100 * done,
             seconds() * (1 - done) / done);
}

}  // namespace demo
