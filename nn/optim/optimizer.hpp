#pragma once

#include <stepgrad/nn/module/members.hpp>
#include <stepgrad/nn/state/archive.hpp>

namespace stepgrad::nn {

/// `model.parameters()`, a vector of tensors, or `{weight, bias}`.
struct Trainables : std::vector<Trainable> {
  Trainables(std::vector<Trainable> parameters) : vector(std::move(parameters)) {}
  Trainables(const std::vector<Tensor>& tensors) : vector(tensors.begin(), tensors.end()) {}
  Trainables(std::initializer_list<Trainable> parameters) : vector(parameters) {}
};

/// The settings of a group of parameters. They may be changed between steps.
struct ParamGroup {
  double lr, weight_decay;
};

/// What is left out is as the optimizer's own options had it.
struct ParamGroupOptions {
  std::optional<double> lr{}, weight_decay{};
};

/// Keeps the parameters and their state, and enforces their `StepRules`. A subclass says how one
/// parameter moves.
class Optimizer : public Stateful {
 public:
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  ~Optimizer() override;

  /// Moves each parameter that has a gradient.
  void step();
  void zero_grad() const;

  /// The constructor's parameters are group 0.
  void add_param_group(const Trainables& parameters, ParamGroupOptions options = {});
  int64_t num_param_groups() const { return std::ssize(groups()); }
  ParamGroup& param_group(int64_t index = 0);

  void list_state(Archive& archive) override;

 protected:
  /// Each parameter gets a tensor of zeros for each of `state_names`.
  Optimizer(const Trainables& parameters, ParamGroup defaults,
            std::vector<std::string> state_names = {});

  /// All its tensors are dense, with one shape, dtype and memory order.
  struct Update {
    const Tensor &parameter, &grad;
    const std::vector<Tensor>& state;
    double lr, weight_decay;
    int64_t step;  ///< 1 the first time that this parameter moves.
  };
  /// Changes the parameter and its state in place. It runs without autograd.
  virtual void update(const Update& update) = 0;

 private:
  friend class LRScheduler;
  struct Member;
  std::vector<ParamGroup>& groups() const;
  void allocate_state(Member& member) const;
  void move(Member& member, const Tensor& grad);

  ParamGroup defaults_;
  std::vector<std::string> state_names_;
  /// On the heap, where a schedule can follow them through a move and notice their end.
  std::shared_ptr<std::vector<ParamGroup>> groups_ = std::make_shared<std::vector<ParamGroup>>();
  std::vector<Member> members_;
};

}  // namespace stepgrad::nn
