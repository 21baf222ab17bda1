#include <algorithm>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/module/path.hpp>
#include <stepgrad/quant/graph/recorder.hpp>
#include <stepgrad/quant/prepare/placement.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>
#include <stepgrad/quant/prepare/settings.hpp>
#include <stepgrad/quant/prepare/weights.hpp>

namespace stepgrad::quant {
namespace {

Preparation* find_preparation(const nn::Module& model) {
  for (const auto& [name, child] : model.named_children()) {
    if (auto* preparation = dynamic_cast<Preparation*>(child.get())) return preparation;
  }
  return nullptr;
}

std::string quantizer_path(const std::string& module, const std::string& tensor) {
  return nn::join_path(module, tensor + quantizer_suffix);
}

/// The module that holds what is at `path`, and the name that has there.
std::pair<nn::Module*, std::string> holder_of(nn::Module& model, const std::string& path) {
  const size_t dot = path.rfind('.');
  if (dot == std::string::npos) return {&model, path};
  return {&model.get_submodule(path.substr(0, dot)), path.substr(dot + 1)};
}

nn::Child<Quantizer> add_quantizer(Preparation& preparation, Quantized entry,
                                   const QuantizerFactory& factory) {
  entry.quantizer = factory(entry.target);
  STEPGRAD_CHECK(entry.quantizer, ValueError, "prepare: the factory gave no quantizer for {}",
                 entry.tensor);
  return preparation.tensors.emplace_back(std::move(entry)).quantizer;
}

nn::Named<nn::Hook> plan_weights(Preparation& preparation, const std::vector<Weight>& weights,
                                 Settings& settings) {
  nn::Named<nn::Hook> hooks;
  for (const Weight& weight : weights) {
    std::vector<std::string> users;
    for (const Weight::Reader& reader : weight.readers) users.push_back(reader.path);
    const std::string path = quantizer_path(weight.owner, weight.name);
    const auto [bits, factory] = settings.for_weight(users, path);
    if (bits == unquantized) continue;
    const nn::Parameter& parameter = weight.readers[0].parameter;
    const std::string name = nn::join_path(weight.owner, weight.name);
    STEPGRAD_CHECK(parameter->dtype() == float32, TypeError,
                   "prepare: {} is {}, expected float32; call to(float32) on the model", name,
                   to_string(parameter->dtype()));
    const auto quantizer = add_quantizer(
        preparation, {path, name, {bits, parameter->shape(), weight.channel_axis}, {}, parameter},
        factory);
    for (const Weight::Reader& reader : weight.readers) {
      hooks.emplace_back(reader.path, weight_hook(reader.parameter, quantizer));
    }
  }
  return hooks;
}

void plan_activations(Preparation& preparation, const Graph& graph, Placement placement,
                      Settings& settings) {
  const std::map<int, Need> needs = place_quantizers(graph, placement);
  const auto plan = [&](int value, const std::string& path,
                        const std::string& tensor) -> nn::Child<Quantizer> {
    const auto found = needs.find(value);
    if (found == needs.end()) return {};
    const Need& need = found->second;
    std::vector<std::string> users;
    for (const int user : need.users) users.push_back(graph.ops[user].path);
    const auto [bits, factory] = settings.for_activation(users, path, need.before_weights);
    if (bits == unquantized) return {};
    const Target target{bits, graph.values[value].shape, {}, need.non_negative};
    return add_quantizer(preparation, {path, tensor, target, {}, {}}, factory);
  };
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    const std::string name = numbered("input", i);
    preparation.input_quantizers.push_back(plan(graph.inputs[i], quantizer_path("", name), name));
  }

  // A quantizer finds its op by the order of running, which compilers choose. Its name and its
  // place among the parameters are saved, so those go by the flow of data.
  std::map<std::string, int> counts;
  const auto count_like = [&](const std::string& path, const std::string& site) -> int& {
    return counts[nn::join_path(path, std::string(kind_of(site)))];
  };
  for (const int index : graph.dataflow_order()) {
    Graph::Op op = graph.ops[index];
    const SiteNamer::Site site{op.path, op.site};
    op.site = numbered(std::string(kind_of(site.name)), count_like(site.path, site.name)++);
    const auto quantizer =
        plan(op.output, quantizer_path(op.path, op.site), "result of " + describe(op));
    if (quantizer) preparation.activation_quantizers[site.key()] = {site, quantizer};
  }
  for (auto& [key, activation] : preparation.activation_quantizers)
    activation.ops_of_kind = count_like(activation.site.path, activation.site.name);
}

/// Lets an optimizer that was made earlier notice that it lacks the quantizers' parameters.
void announce_parameters(const Preparation& preparation, const std::vector<Weight>& weights) {
  for (size_t i = 0; i < preparation.tensors.size() && !weights.empty(); ++i) {
    const Quantized& entry = preparation.tensors[i];
    const nn::Parameter& host =
        entry.is_weight() ? entry.weight : weights.back().readers[0].parameter;
    for (const auto& [name, parameter] : entry.quantizer->own_parameters()) {
      host.slot()->latecomers.emplace_back(nn::join_path(entry.path, name), parameter.slot());
    }
  }
}

void remove_parts(nn::Module& model, const Preparation& preparation, size_t quantizers) {
  for (const auto& [path, handle] : preparation.hooks)
    model.get_submodule(path).remove_hook(handle);
  for (size_t i = 0; i < quantizers; ++i) {
    const auto [holder, name] = holder_of(model, preparation.tensors[i].path);
    holder->unregister_module(name);
  }
}

void install(nn::Module& model, const nn::Child<Preparation>& preparation,
             const nn::Named<nn::Hook>& hooks) {
  size_t registered = 0;
  try {
    for (const Quantized& entry : preparation->tensors) {
      const auto [holder, name] = holder_of(model, entry.path);
      holder->register_module(name, entry.quantizer)->train(holder->is_training());
      ++registered;
    }
    model.register_module(Preparation::child_name, preparation)->train(model.is_training());
  } catch (const Error&) {  // A name is taken.
    remove_parts(model, *preparation, registered);
    throw;
  }
  for (const auto& [path, hook] : hooks) {
    preparation->hooks.emplace_back(path,
                                    model.get_submodule(path).register_forward_pre_hook(hook));
  }
}

}  // namespace

bool Example::is_usable() const {
  return !empty() && std::all_of(begin(), end(), [](const Tensor& x) {
    return x.defined() && x.dim() > 0 && x.numel() > 0;
  });
}

void prepare(nn::Module& model, const Example& example, const PrepareOptions& options) {
  Settings settings(options);
  for (const auto& [path, module] : model.named_modules()) {
    STEPGRAD_CHECK(find_preparation(*module) == nullptr, Error,
                   "prepare: {} is prepared already; call unprepare first",
                   nn::describe_path(path));
  }
  const bool activations = settings.quantizes_activations();
  const bool has_example = example.is_usable();
  STEPGRAD_CHECK(has_example || !activations, ValueError,
                 "prepare: quantizing activations needs an example batch that is not empty");
  std::optional<Graph> graph;
  try {
    if (has_example) graph = record(model, example);
  } catch (const UnrecordableError&) {
    if (activations) throw;  // Weights alone need no graph.
  }

  // Nothing touches the model until all of it is planned.
  const nn::Child<Preparation> preparation = Preparation();
  const std::vector<Weight> weights = find_weights(model, graph ? &*graph : nullptr);
  nn::Named<nn::Hook> hooks = plan_weights(*preparation, weights, settings);
  if (graph) preparation->float_products = find_float_products(*graph, weights);
  if (activations) plan_activations(*preparation, *graph, options.placement, settings);
  std::vector<std::string> owners;
  owners.reserve(weights.size());
  for (const Weight& weight : weights) owners.push_back(weight.owner);
  settings.check_all_used(owners);
  STEPGRAD_CHECK(
      !preparation->tensors.empty(), ValueError,
      "prepare: found nothing to quantize; the model needs a Linear, a convolution or an "
      "embedding, and a width other than quant::unquantized");
  if (has_example) {
    const Unobserved unobserved;
    for (const Tensor& x : example) preparation->example.push_back(x.narrow(0, 0, 1).clone());
  }
  install(model, preparation, hooks);
  if (activations) {  // First of all hooks, because the graph holds the ops of the others.
    preparation->hooks.emplace_back(
        "", model.register_forward_pre_hook(activation_hook(preparation), true));
  }
  announce_parameters(*preparation, weights);
}

void unprepare(nn::Module& model) {
  const Preparation& preparation = Preparation::of(model, "unprepare");
  remove_parts(model, preparation, preparation.tensors.size());
  model.unregister_module(Preparation::child_name);
}

bool is_prepared(const nn::Module& model) { return find_preparation(model) != nullptr; }

Preparation& Preparation::of(const nn::Module& model, const char* op) {
  Preparation* preparation = find_preparation(model);
  if (preparation != nullptr) return *preparation;
  model.walk([&](const std::string& path, const nn::Module& part) {
    STEPGRAD_CHECK(!is_prepared(part), Error,
                   "{}: the model is not prepared, only its part '{}'; pass that part, or "
                   "unprepare it and prepare the whole model",
                   op, path);
  });
  throw Error(fmt::format("{}: the model is not prepared; call quant::prepare on it first", op));
}

const std::vector<Quantized>& quantized_tensors(const nn::Module& model) {
  return Preparation::of(model, "quantized_tensors").tensors;
}

}  // namespace stepgrad::quant
