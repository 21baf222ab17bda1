#include <algorithm>
#include <map>
#include <set>
#include <stepgrad/quant/prepare/weights.hpp>

namespace stepgrad::quant {
namespace {

struct Use {
  std::optional<int64_t> channel_axis;  ///< Unknown if other ops change the tensor first.
  std::vector<std::string> paths;
};

bool has_weight(const Graph& graph, const Graph::Op& op) {
  return (op.name == "linear" || op.name == "convolution" || op.name == "matmul" ||
          op.name == "embedding") &&
         !graph.varies(op.inputs[1]);
}

/// The tensors that a product's weight is or is computed from, by id, each with its reader's path.
std::vector<std::pair<uint64_t, std::string>> sources_of(const Graph& graph,
                                                         const Graph::Op& product) {
  std::vector<std::pair<uint64_t, std::string>> sources;
  std::vector<std::pair<int, const Graph::Op*>> reads{{product.inputs[1], &product}};
  std::set<int> expanded;
  while (!reads.empty()) {
    const auto [value, reader] = reads.back();
    reads.pop_back();
    if (value == Graph::none) continue;
    const Graph::Op* op = graph.producer(value);
    if (op == nullptr) {
      sources.emplace_back(graph.constant(value).id(), reader->path);
    } else if (expanded.insert(value).second) {
      for (const int input : op->inputs) reads.emplace_back(input, op);
    }
  }
  return sources;
}

/// The weights that the graph shows, by tensor id.
std::map<uint64_t, Use> find_uses(const Graph& graph) {
  std::map<uint64_t, Use> uses;
  for (const Graph::Op& op : graph.ops) {
    if (!has_weight(graph, op)) continue;
    int value = op.inputs[1];
    int64_t axis = op.name == "matmul"        ? graph.values[value].shape.size() - 1
                   : op.name == "convolution" ? op.attributes.integer("transposed")
                                              : 0;
    for (const Graph::Op* view; (view = graph.producer(value)) != nullptr;
         value = view->inputs[0]) {
      if (view->name != "permute" && view->name != "slice") break;
      if (view->name == "permute") axis = view->attributes.shape("dims")[axis];
    }
    std::optional<int64_t>& known_axis = uses[graph.constant(value).id()].channel_axis;
    if (!known_axis) known_axis = axis;
    for (const auto& [id, path] : sources_of(graph, op)) uses[id].paths.push_back(path);
  }
  return uses;
}

/// Without a graph, PyTorch's conventions tell which parameters are multiplied by.
std::optional<int64_t> conventional_axis(const nn::Module& module, const std::string& name,
                                         const Tensor& tensor) {
  const std::string type = module.type_name();
  if (tensor.dim() < 2 || !name.ends_with("weight") || type.find("Norm") != std::string::npos)
    return {};
  return type.find("Transpose") != std::string::npos ? 1 : 0;
}

}  // namespace

std::vector<Weight> find_weights(nn::Module& model, const Graph* graph) {
  const auto uses = graph != nullptr ? find_uses(*graph) : std::map<uint64_t, Use>();
  std::vector<Weight> weights;
  for (const auto& [path, module] : model.named_modules()) {
    for (const auto& [name, parameter] : module->own_parameters()) {
      const Tensor& tensor = parameter.master();
      if (!tensor.defined()) continue;
      const auto use = uses.find(tensor.id());
      auto weight = std::find_if(weights.begin(), weights.end(), [&](const Weight& known) {
        return known.readers[0].parameter.master().id() == tensor.id();
      });
      if (weight == weights.end()) {
        const auto axis = use != uses.end() && use->second.channel_axis
                              ? use->second.channel_axis
                              : conventional_axis(*module, name, tensor);
        if (!axis || tensor.dim() < 2) continue;
        weight = weights.insert(weights.end(), {path, name, *axis, {}});
      }
      weight->readers.push_back({path, parameter});
      if (use == uses.end()) continue;
      // A module may also read another's parameter without calling that module.
      for (const std::string& user : use->second.paths) {
        const auto& own = model.get_submodule(user).own_parameters();
        const bool owns = std::any_of(own.begin(), own.end(), [&](const auto& entry) {
          return entry.second.master().defined() && entry.second.master().id() == tensor.id();
        });
        if (!owns) weight->readers.push_back({user, parameter});
      }
    }
  }
  return weights;
}

std::vector<std::string> find_float_products(const Graph& graph,
                                             const std::vector<Weight>& weights) {
  std::set<uint64_t> ids;
  for (const Weight& weight : weights) ids.insert(weight.readers[0].parameter.master().id());
  std::vector<std::string> products;
  for (const Graph::Op& op : graph.ops) {
    if (!has_weight(graph, op) || !graph.varies(op.output)) continue;
    const auto sources = sources_of(graph, op);
    const auto is_weight = [&](const auto& source) { return ids.contains(source.first); };
    if (std::none_of(sources.begin(), sources.end(), is_weight)) products.push_back(describe(op));
  }
  return products;
}

}  // namespace stepgrad::quant
