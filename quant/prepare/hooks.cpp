// How quantizers reach a model that knows nothing of them.
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/convert/evaluation.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

namespace stepgrad::quant {
namespace {

/// For one call of the model: passes an op's result through the quantizer at its site, if any.
class ActivationInterceptor : public Interceptor {
 public:
  ActivationInterceptor(const nn::Module& model, const Preparation& preparation)
      : sites_(model), activations_(preparation.activation_quantizers) {}

  Tensor intercept(const OpCall& call, Tensor result) override {
    const auto found = activations_.find(sites_.next(call.name).key());
    return found == activations_.end() ? result : found->second.quantizer(result);
  }

  /// Sites are known by counting, so one op more or fewer puts quantizers on the wrong tensors. A
  /// module that was skipped altogether does no harm, and hooks may come and go.
  void check_counts() const {
    for (const auto& [key, activation] : activations_) {
      const SiteNamer::Site& site = activation.site;
      const int count = sites_.count_like(site);
      STEPGRAD_CHECK(
          count == activation.ops_of_kind || count == 0 || site.name.starts_with("hook_"), Error,
          "{} ran {} {} op(s), but {} when the model was prepared, so quantizers would meet the "
          "wrong tensors; run the same ops in every call and mode, or move those that come and go "
          "into a module of their own",
          site.path.empty() ? "the model's forward" : site.path, count, kind_of(site.name),
          activation.ops_of_kind);
    }
  }

 private:
  SiteNamer sites_;
  const std::map<std::string, Preparation::ActivationQuantizer>& activations_;
  InterceptorScope scope_{this};
};

/// Whether a batch is shaped like the example, and is large enough for batch norm.
bool is_routine(const std::vector<Tensor>& inputs, const Example& example) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int rank = example[i].dim();
    if (!inputs[i].defined() || inputs[i].dim() != rank || inputs[i].size(0) < 2 ||
        inputs[i].shape().slice(1, rank) != example[i].shape().slice(1, rank))
      return false;
  }
  return true;
}

/// If the call throws, the quantizers forget what they observed in it.
void forget_on_failure(nn::Call& call, const Preparation& preparation) {
  const auto failed = std::make_shared<bool>(true);
  const auto cleanup = std::make_shared<Cleanup>();
  for (const Quantized& entry : preparation.tensors) {
    if (!entry.quantizer->is_training() || !entry.quantizer->observer_enabled()) continue;
    cleanup->add([failed, restore = state_restorer(*entry.quantizer)] {
      if (*failed) restore();
    });
  }
  call.keep(cleanup);
  call.add_last_hook([failed](nn::Call& /*call*/) { *failed = false; });
}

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
    // Only a batch that some layer may refuse is worth the copy of the quantizers' state.
    if (!is_routine(call.inputs, preparation->example)) forget_on_failure(call, *preparation);
    if (!preparation->is_training() && is_fusion_enabled() && !is_recording()) {
      const auto evaluation = std::make_shared<Evaluation>(call.module, call.inputs);
      call.keep(evaluation);
      call.add_last_hook([&evaluation = *evaluation](nn::Call& done) {
        done.output = evaluation.finish(done.output);
      });
    }
    for (size_t i = 0; i < quantizers.size(); ++i) {
      if (quantizers[i]) call.inputs[i] = quantizers[i](call.inputs[i]);
    }
    const auto activations = std::make_shared<ActivationInterceptor>(call.module, *preparation);
    call.keep(activations);
    call.add_last_hook(
        [&activations = *activations](nn::Call& /*call*/) { activations.check_counts(); });
  };
}

}  // namespace stepgrad::quant
