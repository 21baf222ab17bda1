#include <list>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/layers/batch_norm.hpp>
#include <stepgrad/nn/layers/statistics.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>

namespace stepgrad::nn {
namespace {

std::vector<ChannelNorm*> tracking_layers(Module& model) {
  std::vector<ChannelNorm*> layers;
  for (const auto& [path, module] : model.named_modules()) {
    auto* layer = dynamic_cast<ChannelNorm*>(module);
    if (layer != nullptr && layer->running_mean->defined()) layers.push_back(layer);
  }
  return layers;
}

/// While it lives, a layer averages the batches that it sees into fresh statistics.
class Estimate {
 public:
  explicit Estimate(ChannelNorm& layer)
      : layer_(layer), momentum_(layer.options.momentum), frozen_(layer.statistics_frozen()) {
    for (const Buffer& buffer :
         {layer.running_mean, layer.running_var, layer.num_batches_tracked}) {
      originals_.emplace_back(buffer, buffer.master());
      buffer.set(buffer.master().clone());
    }
    layer.reset_running_stats();
    layer.options.momentum.reset();
    layer.freeze_statistics(false);
    layer.train();
    for (const auto& [name, child] : layer.named_children()) child->eval();
  }
  Estimate(const Estimate&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): a layer that was frozen has statistics to freeze.
  ~Estimate() {
    for (const auto& [buffer, original] : originals_) buffer.set(original);
    layer_.options.momentum = momentum_;
    if (frozen_) layer_.freeze_statistics();
  }

  /// Makes the fresh statistics the layer's own. Returns whether there are any.
  bool commit() const {
    if (layer_.num_batches_tracked->item() == 0) return false;
    for (const auto& [buffer, original] : originals_) original.copy_(buffer.master());
    return true;
  }

 private:
  ChannelNorm& layer_;
  std::optional<double> momentum_;
  bool frozen_;
  std::vector<std::pair<Buffer, Tensor>> originals_;
};

}  // namespace

void freeze_batch_norm(Module& model, bool frozen) {
  for (ChannelNorm* layer : tracking_layers(model)) layer->freeze_statistics(frozen);
}

void reestimate_batch_norm(Module& model, FunctionRef<void()> run_batches) {
  const Unobserved unobserved;
  const EvalScope eval(model);
  std::list<Estimate> estimates;
  for (ChannelNorm* layer : tracking_layers(model)) estimates.emplace_back(*layer);
  if (estimates.empty()) return;
  run_batches();
  bool any = false;
  for (const Estimate& estimate : estimates) any |= estimate.commit();
  STEPGRAD_CHECK(any, Error,
                 "reestimate_batch_norm: no batch reached a normalization layer; call the model on "
                 "some data");
}

void reestimate_batch_norm(Module& model, const DataLoader& loader, int64_t max_batches) {
  reestimate_batch_norm(model, [&] {
    int64_t done = 0;
    for (const Batch& batch : loader.restarted()) {
      if (done++ >= max_batches) break;
      model(batch.x);
    }
  });
}

}  // namespace stepgrad::nn
