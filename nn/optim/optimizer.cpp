#include <algorithm>
#include <cfloat>
#include <cmath>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/in_place.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/nn/optim/claim.hpp>
#include <stepgrad/nn/optim/optimizer.hpp>

namespace stepgrad::nn {
namespace {

void check_settings(const ParamGroup& group) {
  STEPGRAD_CHECK(
      group.lr >= 0 && group.weight_decay >= 0 && std::isfinite(group.lr + group.weight_decay),
      ValueError, "optimizer: got lr {} and weight_decay {}, expected finite numbers, 0 or more",
      group.lr, group.weight_decay);
}

void throw_for_orphans(const std::vector<std::string>& orphans) {
  std::string list;
  std::set<std::string> listed;
  for (const std::string& name : orphans) {
    if (listed.insert(name).second) list += "\n  " + name;
  }
  throw Error(
      "step: these parameters joined the model after this optimizer was made, and no optimizer "
      "would train them. Make the optimizer after changing the model, pass them to "
      "add_param_group, or freeze them with requires_grad_(false):" +
      list);
}

/// Runs `change`, then pulls each element back as far as the rules ask.
template <class T>
void limit_change(const Tensor& dense, const StepRules& rules, FunctionRef<void()> change) {
  const std::vector<T> before(dense.data<T>(), dense.data<T>() + dense.numel());
  change();
  T* value = dense.mutable_data<T>();
  for (size_t i = 0; i < before.size(); ++i) {
    const T size = std::abs(before[i]), full_size = static_cast<T>(rules.damp_below);
    if (size < full_size) value[i] = before[i] + (value[i] - before[i]) * (size / full_size);
    if (rules.max_relative_step == 0) continue;
    const T reach = static_cast<T>(rules.max_relative_step) * size;
    value[i] = std::clamp(value[i], before[i] - reach, before[i] + reach);
    // Many such steps would otherwise take it to 0 after all.
    if (std::abs(value[i]) < std::min<T>(size, FLT_EPSILON)) value[i] = before[i];
  }
}

}  // namespace

struct Optimizer::Member {
  Trainable parameter;
  size_t group;
  bool is_dense;
  Claim claim;
  std::vector<Tensor> state{};
  int64_t step = 0;
};

Optimizer::Optimizer(const Trainables& parameters, ParamGroup defaults,
                     std::vector<std::string> state_names)
    : defaults_(defaults), state_names_(std::move(state_names)) {
  STEPGRAD_CHECK(!parameters.empty(), ValueError,
                 "optimizer: got no parameters; a module lists those given to register_parameter, "
                 "and those of children given to register_module");
  add_param_group(parameters);
}

Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::add_param_group(const Trainables& parameters, ParamGroupOptions options) {
  const ParamGroup group{options.lr.value_or(defaults_.lr),
                         options.weight_decay.value_or(defaults_.weight_decay)};
  check_settings(group);
  const Unobserved unobserved;
  std::set<uint64_t> held;
  for (const Member& member : members_) held.insert(member.parameter.id());
  for (const Trainable& parameter : parameters) {
    STEPGRAD_CHECK(is_floating_point(parameter.dtype()), TypeError,
                   "optimizer: got a parameter of {}, expected float32 or float64",
                   to_string(parameter.dtype()));
    STEPGRAD_CHECK(parameter.is_leaf(), ValueError,
                   "optimizer: got the result of an op, of shape {}; pass the tensor it came from",
                   to_string(parameter.shape()));
    STEPGRAD_CHECK(held.insert(parameter.id()).second, ValueError,
                   "optimizer: got a parameter of shape {} twice; list each in one group, once",
                   to_string(parameter.shape()));
    check_writable("optimizer", parameter);
  }
  for (const Trainable& parameter : parameters)
    members_.push_back({parameter, groups().size(), parameter.is_dense(), Claim(parameter)});
  groups().push_back(group);
}

std::vector<ParamGroup>& Optimizer::groups() const {
  STEPGRAD_CHECK(groups_, Error, "the optimizer was moved away; use the one that it was moved to");
  return *groups_;
}

ParamGroup& Optimizer::param_group(int64_t index) {
  STEPGRAD_CHECK(index >= 0 && index < num_param_groups(), IndexError,
                 "param_group: got index {}, and there are {} groups", index, groups().size());
  return groups()[index];
}

void Optimizer::zero_grad() const {
  for (const Member& member : members_) member.parameter.set_grad({});
}

void Optimizer::step() {
  std::vector<std::string> orphans;
  for (const Member& member : members_) member.claim.find_orphans(orphans);
  if (!orphans.empty()) throw_for_orphans(orphans);
  for (const ParamGroup& group : groups()) check_settings(group);

  const Unobserved unobserved;
  for (Member& member : members_) {
    if (const Tensor grad = member.parameter.grad(); grad.defined()) move(member, grad);
  }
}

void Optimizer::allocate_state(Member& member) const {
  while (member.state.size() < state_names_.size())
    member.state.push_back(zeros_like(member.parameter));
}

void Optimizer::move(Member& member, const Tensor& grad) {
  allocate_state(member);
  STEPGRAD_CHECK(member.state.empty() || member.state[0].shape() == grad.shape(), Error,
                 "step: a parameter now has shape {}, but had {} in earlier steps; make a new "
                 "optimizer",
                 to_string(grad.shape()), to_string(member.state[0].shape()));
  const StepRules rules = member.parameter.slot ? member.parameter.slot->step_rules : StepRules{};
  const ParamGroup& group = groups()[member.group];
  const Tensor dense = member.is_dense ? Tensor(member.parameter) : densified(member.parameter);
  const auto change = [&] {
    update({dense, grad.strides() == dense.strides() ? grad : in_order_of(grad, dense),
            member.state, group.lr, rules.weight_decay ? group.weight_decay : 0, ++member.step});
  };
  if (rules.max_relative_step > 0 || rules.damp_below > 0) {
    visit_floating(dense.dtype(), [&]<class T>() { limit_change<T>(dense, rules, change); });
  } else {
    change();
  }
  if (!member.is_dense) member.parameter.copy_(dense);
}

void Optimizer::list_state(Archive& archive) {
  for (size_t i = 0; i < groups().size(); ++i) {
    archive.number(fmt::format("param_groups.{}.lr", i), groups()[i].lr);
    archive.number(fmt::format("param_groups.{}.weight_decay", i), groups()[i].weight_decay);
  }
  for (size_t i = 0; i < members_.size(); ++i) {
    Member& member = members_[i];
    allocate_state(member);
    archive.setting(fmt::format("state.{}.group", i), member.group);
    archive.number(fmt::format("state.{}.step", i), member.step);
    for (size_t k = 0; k < state_names_.size(); ++k)
      archive.tensor(fmt::format("state.{}.{}", i, state_names_[k]), member.state[k]);
  }
}

}  // namespace stepgrad::nn
