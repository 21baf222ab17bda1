#pragma once

#include <stepgrad/quant/convert/lowering.hpp>
#include <stepgrad/quant/graph/recorder.hpp>

namespace stepgrad::quant {

/// Makes one evaluation of a prepared model the integer model's. It records the ops as they run,
/// lowers them as `convert` would, and replaces the result of each quantizer, and the output, by
/// what the integer layers give. The float ops still run, for hooks and for gradients.
class Evaluation : public Interceptor {
 public:
  Evaluation(const nn::Module& model, const std::vector<Tensor>& inputs);

  Tensor intercept(const OpCall& call, Tensor result) override;
  Tensor finish(const Tensor& output);

 private:
  /// `simulated` with the values that `codes` stand for.
  Tensor replace(const Tensor& simulated, int value, int codes);
  Tensor compute(int value);

  Recorder recorder_;
  Lowering lowering_;
  std::map<int, Tensor> computed_;
  InterceptorScope scope_{this};
};

}  // namespace stepgrad::quant
