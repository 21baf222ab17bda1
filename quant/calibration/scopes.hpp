#pragma once

// What the post-training methods change in a model for a while, and put back even after a throw.

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::quant {

/// Runs the actions that it was given when it ends, the last first.
class Cleanup {
 public:
  Cleanup() = default;
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup();

  void add(std::function<void()> action) { actions_.push_back(std::move(action)); }
  void add(const nn::HookHandle& hook);

 private:
  std::vector<std::function<void()>> actions_;
};

/// Has a prepared model in evaluation mode run every layer and quantizer as it is written, as in
/// training, until its mode is next set.
void run_stepwise(nn::Module& model);

/// Returns a function that puts a module's parameters and buffers back as they are now. Unlike
/// loading a state, it cannot be refused.
std::function<void()> state_restorer(const nn::Module& module);

}  // namespace stepgrad::quant
