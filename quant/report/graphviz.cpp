#include <map>
#include <stepgrad/core/autograd/node.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>
#include <stepgrad/quant/graph/recorder.hpp>
#include <stepgrad/quant/report/graphviz.hpp>
#include <stepgrad/quant/report/text.hpp>

namespace stepgrad::quant {
namespace {

constexpr const char *op_color = "#f2f2f2", *parameter_color = "#d6e9f8",
                     *quantizer_color = "#fde0c5", *input_color = "#d5f0e3";

class Digraph {
 public:
  /// Empty lines are left out.
  void node(int id, std::initializer_list<std::string> lines, const char* color) {
    constexpr size_t longest_line = 120;
    std::string label;
    for (const std::string& line : lines) {
      if (line.empty()) continue;
      label +=
          (label.empty() ? "" : "\\n") + text::as_dot_label(text::shortened(line, longest_line));
    }
    body_ += fmt::format("  n{} [label=\"{}\", fillcolor=\"{}\"];\n", id, label, color);
  }
  void edge(int from, int to) { body_ += fmt::format("  n{} -> n{};\n", from, to); }

  std::string finish() const {
    return "digraph {\n  ranksep=0.3;\n  edge [color=\"#777777\", arrowsize=0.7];\n"
           "  node [shape=box, style=\"rounded,filled\", color=\"#999999\", fontname=Helvetica, "
           "fontsize=11];\n" +
           body_ + "}\n";
  }

 private:
  std::string body_;
};

std::map<uint64_t, std::string> parameter_names(const nn::Module& model) {
  std::map<uint64_t, std::string> names;
  for (const auto& [name, parameter] : model.named_parameters()) names[parameter.id()] = name;
  return names;
}

}  // namespace

std::string model_to_dot(nn::Module& model, const Example& example) {
  STEPGRAD_CHECK(example.is_usable(), ValueError,
                 "model_to_dot: got no data, expected an example batch that is not empty");
  const Graph graph = record(model, example);
  std::map<uint64_t, std::string> names = parameter_names(model);
  std::map<std::string, double> quantizer_bits;
  for (const auto& [path, quantizer] : named_quantizers(model)) {
    quantizer_bits[path] = quantizer->bits();
    for (const Tensor& own : quantizer->parameters()) names.erase(own.id());
  }

  // Only what comes from an input or a parameter is drawn: no scales, statistics or constants.
  const std::vector<std::vector<int>> users = graph.users();
  std::vector<bool> drawn(graph.values.size());
  Digraph dot;
  for (int id = 0; id < std::ssize(graph.values); ++id) {
    const Graph::Value& value = graph.values[id];
    const std::string shape = to_string(value.shape);
    if (users[id].empty() && id != graph.output) continue;
    if (const Graph::Op* op = graph.producer(id)) {
      for (const int input : op->inputs) {
        if (input == Graph::none || !drawn[input]) continue;
        dot.edge(input, id);
        drawn[id] = true;
      }
      if (!drawn[id]) continue;
      const auto bits = quantizer_bits.find(op->path);
      if (bits == quantizer_bits.end()) {
        dot.node(id, {op->name, op->path, shape}, op_color);
      } else {
        dot.node(id, {op->name, op->path, fmt::format("{}, {:.3g}-bit", shape, bits->second)},
                 quantizer_color);
      }
    } else if (graph.varies(id)) {
      dot.node(id, {"input", shape}, input_color);
      drawn[id] = true;
    } else if (const auto name = names.find(value.constant.id()); name != names.end()) {
      dot.node(id, {name->second, shape}, parameter_color);
      drawn[id] = true;
    }
  }
  return dot.finish();
}

std::string autograd_to_dot(const Tensor& x, const nn::Module& model) {
  STEPGRAD_CHECK(x.requires_grad(), ValueError,
                 "autograd_to_dot: the tensor has no graph; compute it outside NoGrad, from "
                 "something that requires a gradient");
  const std::map<uint64_t, std::string> names = parameter_names(model);
  std::vector<const Node*> nodes{x.impl().node.get()};
  std::map<const Node*, int> ids{{nodes[0], 0}};
  Digraph dot;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = *nodes[id];
    const std::shared_ptr<TensorImpl> keeper = node.keeper.lock();
    const auto name = keeper ? names.find(keeper->id) : names.end();
    dot.node(id, {name == names.end() ? node.name : name->second, to_string(node.shape)},
             node.inputs.empty()               ? parameter_color
             : node.name.ends_with("quantize") ? quantizer_color
                                               : op_color);
    for (const std::shared_ptr<Node>& input : node.inputs) {
      if (!input) continue;
      const auto [entry, is_new] = ids.emplace(input.get(), std::ssize(nodes));
      if (is_new) nodes.push_back(input.get());
      dot.edge(entry->second, id);
    }
  }
  return dot.finish();
}

std::string autograd_to_dot(const Tensor& x) { return autograd_to_dot(x, nn::Module()); }

}  // namespace stepgrad::quant
