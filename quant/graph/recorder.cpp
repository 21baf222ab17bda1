#include <algorithm>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>
#include <stepgrad/quant/graph/recorder.hpp>
#include <utility>

namespace stepgrad::quant {
namespace {

thread_local int recordings = 0;

struct Recording {
  Recording() { ++recordings; }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() { --recordings; }
};

Graph::Value value_like(const Tensor& x, int producer = Graph::none, const Tensor& constant = {}) {
  return {x.shape(), memory_order(x.shape(), x.strides()), x.dtype(), producer, constant};
}

int64_t version_of(const Tensor& x) { return x.impl().storage->version(); }

}  // namespace

Recorder::Recorder(const nn::Module& model, const std::vector<Tensor>& inputs) : sites_(model) {
  for (const Tensor& input : inputs) {
    graph.inputs.push_back(static_cast<int>(graph.values.size()));
    graph.values.push_back(value_like(input));
    bind(input, graph.inputs.back());
  }
}

void Recorder::bind(const Tensor& x, int value) { known_[x.id()] = {value, version_of(x)}; }

int Recorder::value_of(const Tensor& x) {
  if (!x.defined()) return Graph::none;
  if (const auto found = known_.find(x.id()); found != known_.end()) {
    if (found->second.version == version_of(x)) return found->second.value;
    if (graph.varies(found->second.value)) note_obstacle("using it after it was changed in place");
  }
  graph.values.push_back(value_like(x, Graph::none, x));
  bind(x, static_cast<int>(graph.values.size()) - 1);
  return static_cast<int>(graph.values.size()) - 1;
}

Tensor Recorder::intercept(const OpCall& call, Tensor result) {
  std::vector<int> inputs;
  for (const Tensor& input : call.inputs) inputs.push_back(value_of(input));
  const bool varies =
      std::any_of(inputs.begin(), inputs.end(), [&](int value) { return graph.varies(value); });
  // An op with nothing to do may return its input, which must keep standing for its own value.
  if (known_.contains(result.id())) {
    const Tensor same = std::exchange(result, with_layout(result, result.impl().layout));
    result.impl().node = same.impl().node;
  }
  const int output = static_cast<int>(graph.values.size());
  graph.values.push_back(
      value_like(result, static_cast<int>(graph.ops.size()), varies ? Tensor() : result));
  bind(result, output);
  SiteNamer::Site site = sites_.next(call.name);
  graph.ops.push_back({call.name, std::move(inputs), call.attributes, output, std::move(site.path),
                       std::move(site.name)});
  return result;
}

void Recorder::escape(const char* how, const Tensor& x) {
  const nn::Call* call = nn::Call::current();
  const bool in_hook = call != nullptr && !call->in_forward;  // Hooks may look, as to log.
  if (!in_hook && graph.varies(value_of(x))) note_obstacle(how);
}

void Recorder::note_obstacle(const char* how) {
  if (obstacle) return;
  const nn::Call* call = nn::Call::current();
  const std::string path = call != nullptr ? call->path() : "";
  obstacle = fmt::format(
      "{} takes a tensor that depends on the input out of the graph, by {}. Quantized activations "
      "need a forward made of tensor ops alone: use `where` for a choice, or quantize weights only",
      path.empty() ? "the model's forward" : fmt::format("{} ({})", path, call->module.type_name()),
      how);
}

Graph record(nn::Module& model, const std::vector<Tensor>& inputs) {
  const Recording recording;
  const nn::EvalScope eval(model);
  const Unobserved unobserved;
  std::vector<Tensor> own;
  own.reserve(inputs.size());
  for (const Tensor& input : inputs) own.push_back(input.clone());
  Recorder recorder(model, own);
  const InterceptorScope scope(&recorder);
  recorder.graph.output = recorder.value_of(model.call(own));
  STEPGRAD_CHECK(!recorder.obstacle, UnrecordableError, "{}", *recorder.obstacle);
  STEPGRAD_CHECK(
      recorder.graph.varies(recorder.graph.output), UnrecordableError,
      "the model's output does not come from its input through tensor ops; wrap code that "
      "reads raw data in an Op");
  return std::move(recorder.graph);
}

bool is_recording() { return recordings > 0; }

}  // namespace stepgrad::quant
