#include <algorithm>
#include <stepgrad/quant/graph/roles.hpp>
#include <stepgrad/quant/prepare/placement.hpp>

namespace stepgrad::quant {
namespace {

struct State {
  bool on_grid = false;
  int grid_source = Graph::none;  ///< The quantized value whose codes these are.
  std::optional<Folding> sums;    ///< Set while the value is wide integers.
  int table_input = Graph::none;  ///< Set if it is a function of that value's codes.
  bool from_float = false;        ///< It comes from an op with no integer form.
  bool non_negative = false;
  bool before_weights = true;
};

class Placer {
 public:
  Placer(const Graph& graph, bool everywhere)
      : graph_(graph),
        users_(graph.users()),
        states_(graph.values.size()),
        everywhere_(everywhere) {
    for (int index = 0; index < std::ssize(graph.ops); ++index) {
      const int output = graph.ops[index].output;
      if (graph.varies(output) && (output == graph.output || !users_[output].empty())) visit(index);
    }
  }

  std::map<int, Need> needs;
  bool float_part_feeds_product = false;

 private:
  void visit(int index) {
    const Graph::Op& op = graph_.ops[index];
    const Role role = role_of(graph_, op);
    const std::vector<int> inputs = varying_inputs(graph_, op);
    const State& first = states_[inputs[0]];
    State& state = states_[op.output];
    inherit(state, op, role, inputs);

    if (scales_model_input(graph_, op) && !is_shared(inputs[0])) return;
    if (role == Role::product) {
      float_part_feeds_product |= first.from_float;
      require_codes(inputs[0], index);
      state.sums.emplace(graph_, op);
    } else if (role == Role::quantizer) {
      state.on_grid = true;
    } else if (role == Role::move || (first.on_grid && keeps_grid(op, role))) {
      state.on_grid = first.on_grid;
      state.grid_source = first.grid_source;
    } else if (const int root = table_input(op, role, inputs); root != Graph::none) {
      if (everywhere_) require_codes(root, index);
      state.table_input = root;
    } else if (role == Role::no_integer_form) {
      state.from_float = true;
    } else if (everywhere_ && !state.from_float) {
      fold(index, role, inputs);
    }
  }

  void inherit(State& state, const Graph::Op& op, Role role, const std::vector<int>& inputs) const {
    const bool keeps_sign = role == Role::move || role == Role::max_pool || op.name == "cat" ||
                            op.name == "mean" || op.name.ends_with("avg_pool");
    state.non_negative = keeps_sign;
    state.before_weights = role != Role::product && role != Role::embedding;
    for (const int input : inputs) {
      state.non_negative &= states_[input].non_negative;
      state.before_weights &= states_[input].before_weights;
      state.from_float |= states_[input].from_float && role != Role::product;
    }
    state.non_negative |=
        op.name == "sigmoid" || (role == Role::clamp && clamp_bounds(op).first >= 0);
  }

  static bool keeps_grid(const Graph::Op& op, Role role) {
    return role == Role::max_pool || op.name == "relu";
  }

  /// The one value that a pointwise op is a function of, if it starts or continues a table.
  int table_input(const Graph::Op& op, Role role, const std::vector<int>& inputs) const {
    if (!is_pointwise(graph_, op)) return Graph::none;
    const auto root_of = [&](int value) {
      const State& state = states_[value];
      return state.on_grid || state.table_input == Graph::none ? value : state.table_input;
    };
    const int root = root_of(inputs[0]);
    const bool one_root =
        std::all_of(inputs.begin(), inputs.end(), [&](int v) { return root_of(v) == root; });
    const bool folds =
        (role == Role::affine || role == Role::clamp) && root == inputs[0] && !is_shared(root);
    return one_root && !folds && graph_.values[root].dtype == float32 ? root : Graph::none;
  }

  bool is_shared(int value) const { return users_[value].size() > 1; }

  void fold(int index, Role role, const std::vector<int>& inputs) {
    const Graph::Op& op = graph_.ops[index];
    std::optional<Folding>& sums = states_[op.output].sums;
    if (role == Role::embedding || role == Role::combine) {
      for (const int input : inputs) require_codes(input, index);
      sums.emplace(graph_, op);
      return;
    }
    sums = states_[inputs[0]].sums;
    if (sums && !states_[inputs[0]].on_grid && !is_shared(inputs[0]) && sums->accept(graph_, op))
      return;
    require_codes(inputs[0], index);
    if (keeps_grid(op, role)) {
      states_[op.output].on_grid = true;
      states_[op.output].grid_source = states_[inputs[0]].grid_source;
      return;
    }
    sums.emplace(graph_.values[inputs[0]].shape);
    sums->accept(graph_, op);
  }

  void require_codes(int value, int user) {
    State& state = states_[value];
    if (graph_.values[value].dtype != float32) return;
    const Graph::Op* producer = graph_.producer(value);
    if (!state.on_grid && producer != nullptr && role_of(graph_, *producer) == Role::move) {
      require_codes(producer->inputs[0], user);
      state.grid_source = states_[producer->inputs[0]].grid_source;
    } else {
      if (!state.on_grid) {
        state.grid_source = value;
        needs[value] = {{}, state.non_negative, state.before_weights};
      }
      if (state.grid_source != Graph::none) needs[state.grid_source].users.push_back(user);
    }
    state.on_grid = true;
  }

  const Graph& graph_;
  std::vector<std::vector<int>> users_;
  std::vector<State> states_;
  bool everywhere_;
};

}  // namespace

std::map<int, Need> place_quantizers(const Graph& graph, Placement placement) {
  Placer placer(graph, placement != Placement::product_inputs);
  const bool mixed = placement == Placement::automatic && placer.float_part_feeds_product;
  return mixed ? Placer(graph, false).needs : std::move(placer.needs);
}

}  // namespace stepgrad::quant
