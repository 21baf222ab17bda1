#include <stepgrad/nn/module/path.hpp>
#include <stepgrad/quant/graph/graph.hpp>

namespace stepgrad::quant {

std::vector<std::vector<int>> Graph::users() const {
  std::vector<std::vector<int>> users(values.size());
  for (int index = static_cast<int>(ops.size()) - 1; index >= 0; --index) {
    const Op& op = ops[index];
    if (op.output != output && users[op.output].empty()) continue;
    for (const int input : op.inputs) {
      if (input != none) users[input].push_back(index);
    }
  }
  return users;
}

std::vector<int> Graph::dataflow_order() const {
  std::vector<int> order;
  std::vector<bool> reached(ops.size());
  std::vector<std::pair<int, size_t>> open;  // An op, and how many of its inputs are done.
  const auto reach = [&](int value) {
    const int index = value == none ? none : values[value].producer;
    if (index == none || reached[index]) return;
    reached[index] = true;
    open.emplace_back(index, 0);
  };
  for (reach(output); !open.empty();) {
    auto& [index, done] = open.back();
    if (done < ops[index].inputs.size()) {
      reach(ops[index].inputs[done++]);
    } else {
      order.push_back(index);
      open.pop_back();
    }
  }
  for (int index = 0; index < std::ssize(ops); ++index) {
    if (!reached[index]) order.push_back(index);
  }
  return order;
}

std::string describe(const Graph::Op& op) {
  return nn::describe_path(op.path) + " (" + op.site + ")";
}

}  // namespace stepgrad::quant
