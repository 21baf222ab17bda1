// How quantizers reach a model that knows nothing of them.
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/convert/evaluation.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

namespace stepgrad::quant {
namespace {

/// For one call of the model: passes an op's result through the quantizer at its site, if any.
class ActivationInterceptor : public Interceptor {
 public:
  ActivationInterceptor(const nn::Module& model, const Preparation& preparation)
      : sites_(model), preparation_(preparation) {}

  Tensor intercept(const OpCall& call, Tensor result) override {
    const SiteNamer::Site site = sites_.next(call.name);
    for (const auto& activation : preparation_.activation_quantizers) {
      if (activation.site == site) return activation.quantizer(result);
    }
    return result;
  }

 private:
  SiteNamer sites_;
  const Preparation& preparation_;
  InterceptorScope scope_{this};
};

}  // namespace

nn::Hook weight_hook(const nn::Parameter& weight, const nn::Child<Quantizer>& quantizer) {
  return [weight = weight, quantizer = quantizer](nn::Call& call) {
    // A caller that uses the same weight may have swapped it already.
    if (!quantizer->produced(weight)) call.substitute(weight, quantizer(weight));
  };
}

nn::Hook activation_hook(const nn::Child<Preparation>& preparation) {
  return [preparation = preparation](nn::Call& call) {
    const auto& quantizers = preparation->input_quantizers;
    STEPGRAD_CHECK(call.inputs.size() == quantizers.size(), ValueError,
                   "got {} inputs, but the model was prepared with {}", call.inputs.size(),
                   quantizers.size());
    if (!preparation->is_training() && is_fusion_enabled() && !is_recording()) {
      const auto evaluation = std::make_shared<Evaluation>(call.module, call.inputs);
      call.keep(evaluation);
      call.finally([&evaluation = *evaluation](nn::Call& done) {
        done.output = evaluation.finish(done.output);
      });
    }
    for (size_t i = 0; i < quantizers.size(); ++i) {
      if (quantizers[i]) call.inputs[i] = quantizers[i](call.inputs[i]);
    }
    call.keep(std::make_shared<ActivationInterceptor>(call.module, *preparation));
  };
}

}  // namespace stepgrad::quant
