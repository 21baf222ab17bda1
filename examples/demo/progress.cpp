#include "demo/progress.hpp"

namespace demo {

Progress::Progress(int64_t epochs, int64_t steps_per_epoch)
    : epochs_(epochs), steps_per_epoch_(steps_per_epoch), bar_(epochs * steps_per_epoch) {}

void Progress::step(double loss) {
  epoch_loss_ += loss / static_cast<double>(steps_per_epoch_);
  if (++steps_ % steps_per_epoch_ != 0) return bar_.update(steps_);
  bar_.erase();
  fmt::print("epoch {}/{}  loss {:.4f}  {:.1f} s\n", steps_ / steps_per_epoch_, epochs_,
             epoch_loss_, seconds());
  std::fflush(stdout);
  epoch_loss_ = 0;
}

}  // namespace demo
