#include <algorithm>
#include <map>
#include <stepgrad/quant/prepare/weights.hpp>

namespace stepgrad::quant {
namespace {

struct Use {
  int64_t channel_axis;
  std::vector<std::string> paths;
};

/// The weights that the graph shows, by tensor id.
std::map<uint64_t, Use> find_uses(const Graph& graph) {
  std::map<uint64_t, Use> uses;
  for (const Graph::Op& op : graph.ops) {
    const bool has_weight = op.name == "linear" || op.name == "convolution" ||
                            op.name == "matmul" || op.name == "embedding";
    if (!has_weight || graph.varies(op.inputs[1])) continue;
    int value = op.inputs[1];
    int64_t axis = op.name == "matmul"        ? graph.values[value].shape.size() - 1
                   : op.name == "convolution" ? op.attributes.integer("transposed")
                                              : 0;
    std::string path = op.path;
    for (const Graph::Op* view; (view = graph.producer(value)) != nullptr;
         value = view->inputs[0]) {
      if (view->name != "permute" && view->name != "slice") break;
      if (view->name == "permute") axis = view->attributes.shape("dims")[axis];
      path = view->path;
    }
    uses.try_emplace(graph.constant(value).id(), Use{axis, {}}).first->second.paths.push_back(path);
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
        const auto axis =
            use != uses.end() ? use->second.channel_axis : conventional_axis(*module, name, tensor);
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

}  // namespace stepgrad::quant
