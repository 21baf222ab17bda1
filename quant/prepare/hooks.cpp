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
      : sites_(model),
        preparation_(preparation),
        counts_(preparation.activation_quantizers.size()) {}

  Tensor intercept(const OpCall& call, Tensor result) override {
    const SiteNamer::Site site = counted(sites_.next(call.name));
    for (const auto& activation : preparation_.activation_quantizers) {
      if (activation.site == site) return activation.quantizer(result);
    }
    return result;
  }

  /// Sites are known by counting, so one op more or fewer puts quantizers on the wrong tensors. A
  /// module that was skipped altogether does no harm, and hooks may come and go.
  void check_counts() const {
    for (size_t i = 0; i < counts_.size(); ++i) {
      const auto& [site, quantizer, expected] = preparation_.activation_quantizers[i];
      if (counts_[i] == expected || counts_[i] == 0 || site.name.starts_with("hook_")) continue;
      throw Error(fmt::format(
          "{} ran {} {} op(s), but {} when the model was prepared, so quantizers would meet the "
          "wrong tensors; run the same ops in every call and mode, or move those that come and go "
          "into a module of their own",
          site.path.empty() ? "the model's forward" : site.path, counts_[i], kind_of(site.name),
          expected));
    }
  }

 private:
  SiteNamer::Site counted(SiteNamer::Site site) {
    for (size_t i = 0; i < counts_.size(); ++i) {
      const SiteNamer::Site& known = preparation_.activation_quantizers[i].site;
      if (known.path == site.path && kind_of(known.name) == kind_of(site.name)) ++counts_[i];
    }
    return site;
  }

  SiteNamer sites_;
  const Preparation& preparation_;
  std::vector<int64_t> counts_;  ///< For each activation quantizer, the ops of its kind so far.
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
  call.finally([failed](nn::Call& /*call*/) { *failed = false; });
}

}  // namespace

std::string_view kind_of(std::string_view site_name) {
  const size_t last = site_name.find_last_not_of("0123456789");
  return site_name[last] == '_' ? site_name.substr(0, last) : site_name;
}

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
      call.finally([&evaluation = *evaluation](nn::Call& done) {
        done.output = evaluation.finish(done.output);
      });
    }
    for (size_t i = 0; i < quantizers.size(); ++i) {
      if (quantizers[i]) call.inputs[i] = quantizers[i](call.inputs[i]);
    }
    const auto activations = std::make_shared<ActivationInterceptor>(call.module, *preparation);
    call.keep(activations);
    call.finally([&activations = *activations](nn::Call& /*call*/) { activations.check_counts(); });
  };
}

}  // namespace stepgrad::quant
