#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/calibration/batches.hpp>

namespace stepgrad::quant {

void Batches::for_each(const char* op, FunctionRef<void(const Example&)> visit) const {
  int64_t visited = 0;
  const auto take = [&](const Example& inputs) {
    if (inputs.empty() || !inputs[0].defined() || inputs[0].numel() == 0) return;
    visit(inputs);
    ++visited;
  };
  for (const Example& inputs : list_) take(inputs);
  if (loader_ && max_batches_ > 0) {
    for (const nn::Batch& batch : loader_->restarted()) {
      take(batch.x);
      if (visited == max_batches_) break;
    }
  }
  STEPGRAD_CHECK(visited > 0, ValueError,
                 "{}: got no data, expected at least one batch that is not empty", op);
}

}  // namespace stepgrad::quant
