#pragma once

#include <iosfwd>
#include <stepgrad/core/support/function_ref.hpp>
#include <stepgrad/nn/module/hooks.hpp>
#include <stepgrad/nn/module/members.hpp>

namespace stepgrad::nn {

template <class T>
using Named = std::vector<std::pair<std::string, T>>;

/// A layer or a model. Declare its parts as members, and write `forward`:
///
///     struct Block : nn::Module {
///       nn::Child<nn::Linear> linear = register_module("linear", nn::Linear(8, 8));
///       nn::Parameter gain = register_parameter("gain", ones({8}));
///       Tensor forward(const Tensor& x) override { return x + gain * linear(x); }
///     };
///
/// Modules move, and are copied only by `nn::clone`. One thread at a time may call a module.
class Module {
 public:
  Module() = default;
  Module(const Module& other);
  Module(Module&&) = default;
  Module& operator=(const Module&) = delete;
  Module& operator=(Module&&) = default;
  virtual ~Module() = default;

  /// Runs the hooks and `forward`.
  template <class... More>
  Tensor operator()(const Tensor& x, const More&... more) {
    return call({x, more...});
  }
  /// The same, for a number of inputs that is known only at run time.
  Tensor call(std::vector<Tensor> inputs);

  // The parts. An undefined tensor, such as a bias that was left out, is skipped in every listing.
  /// Adds `value` as a parameter, which then requires a gradient.
  Parameter register_parameter(const std::string& name, const Tensor& value, StepRules rules = {});
  /// Adds state that is saved with the module, but not learned.
  Buffer register_buffer(const std::string& name, const Tensor& value, LoadRule rule = {});
  /// Adds a child: a new module, a moved one, or a `Child`, which is shared.
  template <class M>
  Child<M> register_module(const std::string& name, Child<M> child) {
    add_child(name, child);
    return child;
  }
  template <std::derived_from<Module> M>
  Child<M> register_module(const std::string& name, M&& module) {
    return register_module(name, Child<M>(std::forward<M>(module)));
  }
  /// Removes the child of that name.
  virtual void unregister_module(const std::string& name);

  /// This module's parameters, without those of its children.
  const Named<Parameter>& own_parameters() const { return parameters_; }
  /// This module's buffers, without those of its children.
  const Named<Buffer>& own_buffers() const { return buffers_; }
  const Named<Child<Module>>& named_children() const { return children_; }

  // What it and all modules below it hold, by dotted path. What is shared or tied comes once.
  Named<Module*> named_modules();
  Named<Trainable> named_parameters() const;
  std::vector<Trainable> parameters() const;
  Named<Tensor> named_buffers() const;
  Module& get_submodule(const std::string& path);
  /// Visits this module, at path "", and those below it; a shared one under each of its paths.
  void walk(FunctionRef<void(const std::string& path, const Module&)> visit) const;
  /// The first path from this module to `descendant`, if there is one.
  std::optional<std::string> path_to(const Module& descendant) const;

  Module& train(bool mode = true);
  Module& eval() { return train(false); }
  bool is_training() const { return training_; }
  /// Clears the gradients of all parameters.
  void zero_grad() const;
  /// Freezes or thaws all parameters.
  Module& requires_grad_(bool required = true);
  /// Converts the floating-point parameters and buffers. Make optimizers afterwards.
  Module& to(DType dtype);

  /// A pre-hook may replace `call.inputs` and substitute parameters; a hook may replace
  /// `call.output`. They run in the order they were added, unless one is prepended.
  HookHandle register_forward_pre_hook(Hook hook, bool prepend = false);
  HookHandle register_forward_hook(Hook hook, bool prepend = false);
  /// Removes a hook from this module, which may be a clone of the one that it was added to.
  void remove_hook(const HookHandle& handle);

  /// The class's name, and its options, for printing: `Linear(in_features=2, out_features=3)`.
  virtual std::string type_name() const;
  virtual std::string extra_repr() const { return ""; }

 protected:
  /// Override `forward`, or `forward_many` for several inputs. To run it, call the module itself.
  virtual Tensor forward(const Tensor& x);
  virtual Tensor forward_many(const std::vector<Tensor>& inputs);

 private:
  friend class Call;
  template <class>
  friend class Child;
  // A user's `forward` is usually public, so only its children can notice a direct call of it.
  void check_caller(std::string_view function) const;
  void check_new_name(const std::string& name) const;
  void add_child(const std::string& name, Child<Module> child);

  Named<Parameter> parameters_;
  Named<Buffer> buffers_;
  Named<Child<Module>> children_;
  std::shared_ptr<HookList> hooks_ = std::make_shared<HookList>();
  bool training_ = true;
  bool is_child_ = false;
};

/// "a" and "b" give "a.b". Either may be empty.
std::string join_path(const std::string& parent, const std::string& child);

/// The module tree, as PyTorch prints it.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& stream, const Module& module);

/// A deep copy, with the same ties and hooks. What a hook captured as `Child`, `Parameter` or
/// `Buffer` is copied with it.
template <std::derived_from<Module> M>
requires(!std::is_same_v<M, Module>) M clone(const M& module) {
  const CloneScope scope(module, typeid(M));
  return M(module);
}
template <class M>
Child<M> clone(const Child<M>& child) {
  const CloneScope scope;
  return child;
}

}  // namespace stepgrad::nn
