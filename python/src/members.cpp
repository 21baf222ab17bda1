// A module's parameters, buffers, options and children, as Python's attributes.
#include <algorithm>

#include "module.hpp"

namespace stepgrad::python {
namespace {

/// The Python objects of a module's tensors by name, so that each keeps its identity.
using Cache = nb::typed<nb::dict, std::string, Tensor>;

template <class T>
const T* find(const nn::Named<T>& items, const std::string& name) {
  const auto found = std::find_if(items.begin(), items.end(),
                                  [&](const auto& item) { return item.first == name; });
  return found == items.end() ? nullptr : &found->second;
}

std::pair<const Field*, void*> find_field(nn::Module& module, const std::string& name) {
  for (const Field& field : fields()) {
    if (void* place = name == field.name ? field.find(module) : nullptr) return {&field, place};
  }
  return {};
}

template <class Handle>
nb::object master_of(const Handle& handle, const std::string& name, const nb::dict& cache) {
  const Tensor& master = handle.master();
  if (!master.defined()) return nb::none();
  nb::object known = cache.attr("get")(name);
  if (!known.is_none() && nb::cast<const Tensor&>(known).shared_impl() == master.shared_impl())
    return known;
  using Made = std::conditional_t<std::is_same_v<Handle, nn::Parameter>, nn::Trainable, Tensor>;
  known = nb::cast(Made(nn::Trainable(master, handle.slot())));
  cache[name.c_str()] = known;
  return known;
}

Any get(const Native& native, const std::string& name, const Cache& cache, nb::handle missing) {
  const Turn turn(native);
  nn::Module& module = *native.module;
  if (const nn::Parameter* parameter = find(module.own_parameters(), name)) {
    const Tensor& substitute = parameter->slot()->substitute;
    return substitute.defined() ? nb::cast(Tensor(substitute)) : master_of(*parameter, name, cache);
  }
  if (const nn::Buffer* buffer = find(module.own_buffers(), name))
    return master_of(*buffer, name, cache);
  if (const auto* child = find(module.named_children(), name)) return wrap(*child);
  const auto [field, place] = find_field(module, name);
  return field != nullptr ? field->get(place) : nb::borrow(missing);
}

void set_parameter(const nn::Parameter& parameter, const std::string& name, nb::handle value) {
  nn::Slot& slot = *parameter.slot();
  if (nb::isinstance<nn::Trainable>(value)) {
    auto& given = nb::cast<nn::Trainable&>(value);
    if (!given.slot || given.slot->master.shared_impl() != given.shared_impl())
      given.slot = parameter.slot();
    slot.master = given;
    slot.substitute = {};
  } else if (value.is_none()) {
    slot.master = slot.substitute = {};
  } else {
    STEPGRAD_CHECK(!slot.master.defined() && nb::isinstance<Tensor>(value), TypeError,
                   "cannot assign a {} to the parameter '{}'; wrap it in nn.Parameter, or write to "
                   "the parameter with copy_",
                   nb::inst_name(value).c_str(), name);
    slot.substitute = nb::cast<Tensor>(value);  // A deleted weight that a hook now computes.
  }
}

/// Returns whether the library's half has something of that name.
bool set(const Native& native, const std::string& name, const Cache& cache, nb::handle value) {
  const Turn turn(native);
  nn::Module& module = *native.module;
  if (const nn::Parameter* parameter = find(module.own_parameters(), name)) {
    set_parameter(*parameter, name, value);
  } else if (const nn::Buffer* buffer = find(module.own_buffers(), name)) {
    buffer->set(expect<Maybe>(value, "the buffer '" + name + "'", "a tensor or None"));
  } else {
    const auto [field, place] = find_field(module, name);
    if (field != nullptr) field->set(place, value);
    return field != nullptr;
  }
  cache[name.c_str()] = nb::isinstance<Tensor>(value) ? nb::borrow(value) : nb::none();
  return true;
}

template <class Handle>
nn::Named<Self> masters_of(const nn::Named<Handle>& handles, const nb::dict& cache) {
  nn::Named<Self> found;
  for (const auto& [name, handle] : nn::Named<Handle>(handles)) {
    if (handle.master().defined()) found.emplace_back(name, master_of(handle, name, cache));
  }
  return found;
}

void declare_parameter(const Native& native, const std::string& name, bool weight_decay,
                       double max_relative_step) {
  STEPGRAD_CHECK(max_relative_step >= 0, ValueError, "got max_relative_step {}, expected 0 or more",
                 max_relative_step);
  if (find(native.module->own_parameters(), name) == nullptr)
    native.module->register_parameter(name, {}, {weight_decay, max_relative_step});
}

void declare_buffer(const Native& native, const std::string& name, const std::string& rule) {
  using enum nn::LoadRule;
  const auto chosen = choose<nn::LoadRule>("load", rule,
                                           {{"same_shape", same_shape},
                                            {"any_shape", any_shape},
                                            {"same_value", same_value},
                                            {"not_saved", not_saved}});
  if (find(native.module->own_buffers(), name) == nullptr) native.module->register_buffer(name, {});
  find(native.module->own_buffers(), name)->slot()->load_rule = chosen;
}

void remove_child(const Native& native, const std::string& name) {
  const Turn turn(native);
  if (const auto* child = find(native.module->named_children(), name)) Turn::retire(*child);
  native.module->unregister_module(name);
}

/// A child that replaces another takes its place in the order.
void set_child(const Native& native, const std::string& name, const Native& child) {
  const Turn turn(native);
  nn::Module& module = *native.module;
  if (find(module.named_children(), name) == nullptr) {
    module.register_module(name, child.module);
    return;
  }
  STEPGRAD_CHECK(!child.module->path_to(module), ValueError,
                 "cannot assign '{}': expected a module that does not contain this one", name);
  for (const auto& [each, old] : nn::Named<nn::Child<nn::Module>>(module.named_children())) {
    remove_child(native, each);
    module.register_module(each, each == name ? child.module : old);
  }
}

nb::typed<nb::dict, std::string, AnyType> field_values(const Native& native) {
  nb::dict values;
  for (const Field& field : fields()) {
    if (const void* place = field.find(*native.module)) values[field.name] = field.get(place);
  }
  return values;
}

}  // namespace

std::vector<Field>& fields() {
  static std::vector<Field> all;
  return all;
}

void bind_members(nb::class_<Native>& native) {
  native.def("get", get, "name"_a, "cache"_a, "missing"_a.none())
      .def("set", set, "name"_a, "cache"_a, "value"_a.none())
      .def("declare_parameter", declare_parameter)
      .def("declare_buffer", declare_buffer)
      .def("parameters",
           [](const Native& self, const Cache& cache) {
             return masters_of(self.module->own_parameters(), cache);
           })
      .def("buffers",
           [](const Native& self, const Cache& cache) {
             return masters_of(self.module->own_buffers(), cache);
           })
      .def("fields", field_values)
      .def("set_child", set_child)
      .def("remove_child", remove_child)
      .def("child_modules",
           [](const Native& self) { return std::vector(self.module->named_children()); })
      .def("child_natives", [](const Native& self) {
        std::vector<Native> children;
        for (const auto& [name, child] : self.module->named_children())
          children.emplace_back(child);
        return children;
      });
}

}  // namespace stepgrad::python
