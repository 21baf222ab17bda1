#pragma once

#include <stepgrad/nn/data/loader.hpp>
#include <stepgrad/nn/module/module.hpp>

// Calls over all the layers of a model that keep running statistics.
namespace stepgrad::nn {

/// Has them use their running statistics and stop updating them, even after `train()`.
void freeze_batch_norm(Module& model, bool frozen = true);

/// Replaces the running statistics, frozen ones too, by their plain average over the batches that
/// `run_batches` feeds the model. The rest of the model is in eval mode meanwhile, and no graph is
/// recorded. Layers that no batch reaches, and all layers if it throws, keep what they had.
void reestimate_batch_norm(Module& model, FunctionRef<void()> run_batches);
/// Over one pass of a copy of `loader`, so that its position stays.
void reestimate_batch_norm(Module& model, const DataLoader& loader,
                           int64_t max_batches = INT64_MAX);

}  // namespace stepgrad::nn
