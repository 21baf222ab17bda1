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

std::string describe(const Graph::Op& op) {
  return nn::describe_path(op.path) + " (" + op.site + ")";
}

}  // namespace stepgrad::quant
