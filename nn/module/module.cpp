#include <algorithm>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/module/module.hpp>
#include <unordered_map>
#include <unordered_set>

namespace stepgrad::nn {
namespace {

template <class T>
bool has_name(const Named<T>& items, const std::string& name) {
  return std::any_of(items.begin(), items.end(), [&](auto& item) { return item.first == name; });
}

/// The distinct tensors that `own` lists for the modules of a tree.
template <class Result, class Handle>
Named<Result> collect(const Module& root, const Named<Handle>& (Module::*own)() const) {
  Named<Result> found;
  std::unordered_set<uint64_t> seen;
  root.walk([&](const std::string& path, const Module& module) {
    for (const auto& [name, handle] : (module.*own)()) {
      if (handle.master().defined() && seen.insert(handle.master().id()).second) {
        found.emplace_back(join_path(path, name), Result(handle));
      }
    }
  });
  return found;
}

const Module& begin_copying(const Module& module) {
  STEPGRAD_CHECK(CloneScope::begin_copying(), Error,
                 "{}: a module is not copied by accident; use nn::clone for a copy, std::move to "
                 "hand it over, or nn::Child to share it",
                 module.type_name());
  return module;
}

}  // namespace

std::string join_path(const std::string& parent, const std::string& child) {
  return parent.empty() || child.empty() ? parent + child : parent + "." + child;
}

Module::Module(const Module& other)
    : parameters_(begin_copying(other).parameters_),
      buffers_(other.buffers_),
      children_(other.children_),
      training_(other.training_) {
  STEPGRAD_CHECK(other.hooks_, Error,
                 "clone: the module was moved away; clone it before std::move");
  for (const auto& [name, child] : children_) child->is_child_ = true;
  for (const auto& entry : other.hooks_->entries) {
    hooks_->entries.push_back(
        {entry.id, entry.before_forward, std::make_shared<Hook>(*entry.hook)});
  }
}

Tensor Module::forward(const Tensor& /*x*/) {
  throw Error("the module has no forward; override forward, or call its children");
}

Tensor Module::forward_many(const std::vector<Tensor>& inputs) {
  STEPGRAD_CHECK(inputs.size() == 1, ValueError,
                 "got {} inputs, expected 1; a module that takes more overrides forward_many",
                 inputs.size());
  return forward(inputs[0]);
}

void Module::check_new_name(const std::string& name) const {
  STEPGRAD_CHECK(!name.empty() && name.find('.') == std::string::npos, ValueError,
                 "cannot register '{}': a name must not be empty or hold a dot", name);
  STEPGRAD_CHECK(
      !has_name(parameters_, name) && !has_name(buffers_, name) && !has_name(children_, name),
      ValueError, "cannot register '{}': the module already has a part of that name", name);
}

Parameter Module::register_parameter(const std::string& name, const Tensor& value,
                                     StepRules rules) {
  check_new_name(name);
  Parameter parameter;
  if (value.defined())
    parameter.slot()->master = (value.is_leaf() ? value : value.detach()).requires_grad_();
  parameter.slot()->step_rules = rules;
  parameters_.emplace_back(name, parameter);
  return parameter;
}

Buffer Module::register_buffer(const std::string& name, const Tensor& value, LoadRule rule) {
  check_new_name(name);
  Buffer buffer;
  buffer.set(value);
  buffer.slot()->load_rule = rule;
  buffers_.emplace_back(name, buffer);
  return buffer;
}

void Module::add_child(const std::string& name, Child<Module> child) {
  check_new_name(name);
  STEPGRAD_CHECK(child && !child->path_to(*this), ValueError,
                 "cannot register '{}': expected a module that does not contain this one", name);
  child->is_child_ = true;
  children_.emplace_back(name, std::move(child));
}

void Module::unregister_module(const std::string& name) {
  STEPGRAD_CHECK(has_name(children_, name), ValueError, "unregister_module: {} has no child '{}'",
                 type_name(), name);
  std::erase_if(children_, [&](const auto& child) { return child.first == name; });
}

void Module::walk(FunctionRef<void(const std::string&, const Module&)> visit) const {
  const auto descend = [&](const auto& self, const std::string& path,
                           const Module& module) -> void {
    visit(path, module);
    for (const auto& [name, child] : module.children_) self(self, join_path(path, name), *child);
  };
  descend(descend, "", *this);
}

std::optional<std::string> Module::path_to(const Module& descendant) const {
  if (&descendant == this) return "";
  for (const auto& [name, child] : children_) {
    if (const auto rest = child->path_to(descendant)) return join_path(name, *rest);
  }
  return {};
}

Named<Module*> Module::named_modules() {
  Named<Module*> found;
  std::unordered_set<const Module*> seen;
  walk([&](const std::string& path, const Module& module) {
    // The walk began at a module that may be changed, so those below it may be too.
    if (seen.insert(&module).second) found.emplace_back(path, const_cast<Module*>(&module));
  });
  return found;
}

Named<Trainable> Module::named_parameters() const {
  return collect<Trainable>(*this, &Module::own_parameters);
}

Named<Tensor> Module::named_buffers() const { return collect<Tensor>(*this, &Module::own_buffers); }

std::vector<Trainable> Module::parameters() const {
  std::vector<Trainable> found;
  for (auto& [path, parameter] : named_parameters()) found.push_back(std::move(parameter));
  return found;
}

Module& Module::get_submodule(const std::string& path) {
  if (path.empty()) return *this;
  const size_t dot = std::min(path.find('.'), path.size());
  std::string names;
  for (const auto& [name, child] : children_) {
    if (name == path.substr(0, dot)) {
      return child->get_submodule(path.substr(std::min(dot + 1, path.size())));
    }
    names += fmt::format(" '{}'", name);
  }
  throw ValueError(fmt::format("get_submodule: {} has no child '{}'; it has{}", type_name(),
                               path.substr(0, dot), names.empty() ? " none" : names));
}

Module& Module::train(bool mode) {
  training_ = mode;
  for (const auto& [name, child] : children_) child->train(mode);
  return *this;
}

void Module::zero_grad() const {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

Module& Module::requires_grad_(bool required) {
  for (const Tensor& parameter : parameters()) parameter.requires_grad_(required);
  return *this;
}

Module& Module::to(DType dtype) {
  STEPGRAD_CHECK(is_floating_point(dtype), TypeError, "to: got {}, expected float32 or float64",
                 to_string(dtype));
  const Unobserved unobserved;
  std::unordered_map<uint64_t, Tensor> converted;  // So that ties survive.
  const auto convert = [&](Tensor& master) {
    if (!master.defined() || !is_floating_point(master.dtype())) return;
    Tensor& result = converted[master.id()];
    if (!result.defined()) result = master.to(dtype).requires_grad_(master.requires_grad());
    master = result;
  };
  walk([&](const std::string& /*path*/, const Module& module) {
    for (const auto& [name, parameter] : module.parameters_) convert(parameter.slot()->master);
    for (const auto& [name, buffer] : module.buffers_) convert(buffer.slot()->master);
  });
  return *this;
}

}  // namespace stepgrad::nn
