#pragma once

namespace stepgrad {

bool is_grad_enabled();

/// While it lives, ops on this thread record, or do not record, a graph for `backward`.
class GradMode {
 public:
  [[nodiscard]] explicit GradMode(bool enabled);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

 private:
  bool previous_;
};

/// While it lives, ops on this thread record no graph: `torch.no_grad()`.
struct NoGrad : GradMode {
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

}  // namespace stepgrad
