// The two halves of a module, and the calls between them.
#include "module.hpp"

#include <stepgrad/nn/state/state_dict.hpp>
#include <unordered_map>

namespace stepgrad::python {
namespace {

/// Guarded by the GIL. It is never destroyed, as modules may outlive this library's statics.
std::unordered_map<const nn::Module*, const Native*>& natives() {
  static auto* const table = new std::unordered_map<const nn::Module*, const Native*>;
  return *table;
}

thread_local int turns = 0;
thread_local std::vector<nn::Child<nn::Module>> retired;

/// A call from Python. Its frame holds the arguments and results that are not plain tensors.
struct PythonCall {
  const nn::Module* module;
  const nn::Call* caller;
  nb::handle frame;
};
thread_local PythonCall innermost{};

/// None if the library made the call.
nb::handle frame_of(const nn::Call* call) {
  const bool from_python =
      call != nullptr && innermost.module == &call->module && innermost.caller == call->caller();
  return from_python ? innermost.frame : nb::handle(Py_None);
}

Maybe call_module(const Native& native, std::vector<Tensor> inputs, nb::handle frame) {
  struct Restore {
    ~Restore() { innermost = outer; }
    PythonCall outer;
  } const restore{std::exchange(innermost, {native.module.get(), nn::Call::current(), frame})};
  const Turn turn(native);
  const Unlocked unlocked_while_running;
  return {native.module->call(std::move(inputs))};
}

Maybe call_inherited(const Native& native, const std::vector<Tensor>& inputs) {
  const Turn turn(native);
  const Unlocked unlocked_while_running;
  if (auto* script = dynamic_cast<Script*>(native.module.get()))
    return {script->inherited_forward(inputs)};
  nn::Call call(*native.module, inputs);
  call.run_forward();
  return {call.output};
}

/// The hook holds only a key, so its copy in a copied module runs that module's Python hook.
nn::HookHandle add_module_hook(const Native& native, int64_t key, bool before, bool prepend) {
  const auto hook = [key, before](nn::Call& call) {
    const Locked locked;
    const nb::object owner = Native::owner_of(call.module);
    STEPGRAD_CHECK(!owner.is_none(), Error,
                   "the Python object that held this module's hook is gone");
    const nb::handle frame = frame_of(&call);
    if (before) {
      call.inputs = nb::cast<std::vector<Tensor>>(
          owner.attr("_run_pre_hook")(key, frame, std::vector(call.inputs)));
    } else {
      call.output = nb::cast<Maybe>(
          owner.attr("_run_hook")(key, frame, std::vector(call.inputs), Maybe{call.output}));
    }
  };
  const Turn turn(native);
  return before ? native.module->register_forward_pre_hook(hook, prepend)
                : native.module->register_forward_hook(hook, prepend);
}

/// This thread's innermost call of the module, or null.
nn::Call* running_call(const Native& native) {
  nn::Call* call = nn::Call::current();
  while (call != nullptr && &call->module != native.module.get()) call = call->caller();
  return call;
}

void substitute(const Native& native, const std::string& name, const Tensor& value) {
  nn::Call* call = running_call(native);
  STEPGRAD_CHECK(call != nullptr, Error,
                 "substitute: the module is not being called; use it in a forward pre-hook");
  call->substitute(name, value);
}

/// Of this module alone.
void set_training(const Native& native, bool mode) {
  std::vector<std::pair<nn::Module*, bool>> modes;
  for (const auto& [path, module] : native.module->named_modules())
    modes.emplace_back(module, path.empty() ? mode : module->is_training());
  for (const auto& [module, training] : modes) module->train(training);  // Parents come first.
}

void set_class(const Native& native, const std::string& name, bool has_forward) {
  auto* script = dynamic_cast<Script*>(native.module.get());
  STEPGRAD_CHECK(script != nullptr || !has_forward, TypeError,
                 "the library made this {}, so its forward cannot be replaced; use a hook",
                 native.module->type_name());
  if (script == nullptr) return;
  script->class_name = name;
  script->has_forward = has_forward;
}

}  // namespace

Native::~Native() {
  const auto found = natives().find(module.get());
  if (found != natives().end() && found->second == this) natives().erase(found);
}

void Native::set_owner(nb::handle owner) {
  weak_owner_ = nb::weakref(owner);
  natives()[module.get()] = this;
}

nb::object Native::owner_of(const nn::Module& module) {
  const auto found = natives().find(&module);
  return found == natives().end() ? nb::none() : found->second->weak_owner_();
}

Turn::Turn(const Native& native) : lock_(native.mutex_, std::try_to_lock) {
  if (!lock_) {
    const Unlocked unlocked_while_waiting;
    lock_.lock();
  }
  ++turns;
}

Turn::~Turn() {
  if (--turns == 0) std::exchange(retired, {});
}

void Turn::retire(nn::Child<nn::Module> module) { retired.push_back(std::move(module)); }

nb::object wrap(const nn::Child<nn::Module>& module) {
  nb::object owner = Native::owner_of(*module);
  if (!owner.is_none()) return owner;
  return nb::module_::import_("stepgrad.nn.module").attr("wrap")(Native(module));
}

nb::object Script::owner_of(const nn::Module& module) {
  nb::object owner = Native::owner_of(module);
  STEPGRAD_CHECK(!owner.is_none(), Error, "the Python object of this {} is gone",
                 module.type_name());
  return owner;
}

Tensor Script::run_forward(nn::Module& module, const std::vector<Tensor>& inputs) {
  const Locked locked;
  const nb::handle frame = frame_of(nn::Call::current());
  return nb::cast<Maybe>(owner_of(module).attr("_run_forward")(frame, std::vector(inputs)));
}

void bind_module(nb::module_ module) {
  nb::class_<nn::HookHandle>(module, "HookHandle");  // NOLINT(bugprone-unused-raii)
  nb::class_<Native> native(module, "Native", "The library's half of a module.");
  native.def("set_owner", &Native::set_owner)
      .def("set_class", set_class)
      .def("clone", [](const Native& self) { return Native(nn::clone(self.module)); })
      .def("call", call_module)
      .def("forward", call_inherited)
      .def("add_hook", add_module_hook)
      .def("remove_hook",
           [](const Native& self, const nn::HookHandle& hook) {
             const Turn turn(self);
             self.module->remove_hook(hook);
           })
      .def("substitute", substitute)
      .def("is_running", [](const Native& self) { return running_call(self) != nullptr; })
      .def_prop_rw(
          "training", [](const Native& self) { return self.module->is_training(); }, set_training)
      .def("type_name", [](const Native& self) { return self.module->type_name(); })
      .def("extra_repr", [](const Native& self) { return self.module->extra_repr(); })
      .def("zero_grad", [](const Native& self) { self.module->zero_grad(); })
      .def("to", [](const Native& self, DType dtype) { self.module->to(dtype); });
  bind_members(native);

  const auto keys = [](const nn::IncompatibleKeys& found) {
    return std::pair(found.missing_keys, found.unexpected_keys);
  };
  module.def("module", [] { return scripted(nn::Module()); })
      .def("state_dict", working(nn::state_dict))
      .def("load_state_dict",
           [keys](const Model& model, const TensorMap& state, bool strict) {
             const Working scope(model);
             return keys(nn::load_state_dict(*model, state, {strict}));
           })
      .def(
          "save",
          [](const Model& model, const Path& path) {
            const Working scope(model);
            nn::save(*model, path);
          },
          "model"_a, "path"_a, "Writes a model's state as safetensors, with a checksum.")
      .def(
          "load",
          [keys](const Model& model, const Path& path, bool strict) {
            const Working scope(model);
            return keys(nn::load(*model, path, {strict}));
          },
          "model"_a, "path"_a, "strict"_a = true,
          "Loads a safetensors file into a model. It returns the missing and unexpected names.");
}

}  // namespace stepgrad::python
