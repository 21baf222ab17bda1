#include <atomic>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/module/module.hpp>
#include <utility>

namespace stepgrad::nn {
namespace {

thread_local Call* innermost_call = nullptr;
std::atomic<uint64_t> last_hook_id = 0;

}  // namespace

Tensor Module::call(std::vector<Tensor> inputs) {
  STEPGRAD_CHECK(hooks_, Error, "{}: the module was moved away; share it through nn::Child instead",
                 type_name());
  Call call(*this, std::move(inputs));
  const auto hooks = hooks_->entries;  // A copy, because a hook may add or remove hooks.
  try {
    for (const auto& entry : hooks) {
      if (entry.before_forward) (*entry.hook)(call);
    }
    call.run_forward();
    for (const auto& entry : hooks) {
      if (!entry.before_forward) (*entry.hook)(call);
    }
    for (const Hook& hook : call.last_hooks_) hook(call);
  } catch (Error& error) {
    const std::string path = call.path();
    error.locate(path.empty() ? type_name() : fmt::format("{} ({})", path, type_name()));
    throw;
  }
  return call.output;
}

void Module::check_caller(std::string_view function) const {
  const bool bare_forward = is_child_ && innermost_call == nullptr &&
                            (function == "forward" || function == "forward_many");
  STEPGRAD_CHECK(!bare_forward, Error,
                 "{}: its model's {} was called directly, which skips the model's hooks; call "
                 "model(x)",
                 type_name(), function);
}

Call::Call(Module& module, std::vector<Tensor> inputs)
    : module(module), inputs(std::move(inputs)), caller_(std::exchange(innermost_call, this)) {}

Call::~Call() {
  while (!guards_.empty()) guards_.pop_back();
  for (; !displaced_.empty(); displaced_.pop_back()) {
    displaced_.back().first->substitute = std::move(displaced_.back().second);
  }
  innermost_call = caller_;
}

void Call::run_forward() {
  in_forward = true;
  output = module.forward_many(inputs);
  in_forward = false;
}

Call* Call::current() { return innermost_call; }

const Parameter& Call::parameter(const std::string& name) const {
  for (const auto& [own_name, parameter] : module.own_parameters()) {
    if (own_name == name && parameter.master().defined()) return parameter;
  }
  throw ValueError(fmt::format("the module has no parameter '{}' of its own", name));
}

void Call::substitute(const std::string& name, Tensor value) {
  substitute(parameter(name), std::move(value));
}

void Call::substitute(const Parameter& parameter, Tensor value) {
  STEPGRAD_CHECK(value.shape() == parameter.master().shape(), ValueError,
                 "substitute: got shape {}, expected the parameter's {}", to_string(value.shape()),
                 to_string(parameter.master().shape()));
  displaced_.emplace_back(parameter.slot(), parameter.slot()->substitute);
  parameter.slot()->substitute = std::move(value);
}

std::string Call::path() const {
  std::string path;
  for (const Call* outer = caller_; outer != nullptr; outer = outer->caller_) {
    path = outer->module.path_to(module).value_or(path);
  }
  return path;
}

HookHandle::HookHandle(const std::shared_ptr<HookList>& list, bool before_forward, Hook hook,
                       bool prepend)
    : list_(list), id_(++last_hook_id) {
  STEPGRAD_CHECK(
      list, Error,
      "cannot add a hook: the module was moved away; share it through nn::Child instead");
  STEPGRAD_CHECK(hook, ValueError, "got an empty hook, expected a function");
  list->entries.insert(prepend ? list->entries.begin() : list->entries.end(),
                       {id_, before_forward, std::make_shared<Hook>(std::move(hook))});
}

void HookHandle::remove() const {
  if (const auto list = list_.lock()) remove_from(*list);
}

void HookHandle::remove_from(HookList& list) const {
  std::erase_if(list.entries, [&](const HookList::Entry& entry) { return entry.id == id_; });
}

HookHandle Module::register_forward_pre_hook(Hook hook, bool prepend) {
  return {hooks_, true, std::move(hook), prepend};
}
HookHandle Module::register_forward_hook(Hook hook, bool prepend) {
  return {hooks_, false, std::move(hook), prepend};
}
void Module::remove_hook(const HookHandle& handle) {
  if (hooks_) handle.remove_from(*hooks_);
}

}  // namespace stepgrad::nn
