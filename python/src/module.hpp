#pragma once

// A module has two halves: the library's, which does the work, and a Python object, which holds
// it. References from the first half to the second are weak, and a Python module holds its Python
// children and hooks itself. So the garbage collector sees every cycle, and a copy of the first
// half needs no Python.

#include <mutex>
#include <stepgrad/nn/module/module.hpp>

#include "bindings.hpp"

namespace stepgrad::python {

/// A Python module's hold on the library's half.
class Native {
 public:
  explicit Native(nn::Child<nn::Module> module) : module(std::move(module)) {}
  Native(const Native& other) : module(other.module) {}
  Native& operator=(const Native&) = delete;
  ~Native();

  void set_owner(nb::handle owner);
  /// None if the module has no Python half, or no longer.
  static nb::object owner_of(const nn::Module& module);

  const nn::Child<nn::Module> module;

 private:
  friend class Turn;
  nb::object weak_owner_;
  mutable std::recursive_mutex mutex_;
};

/// Has other threads wait for a module while it lives. Make it with the GIL.
class Turn {
 public:
  explicit Turn(const Native& native);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  /// Keeps a module that Python code takes out of a model until this thread's outermost turn ends,
  /// because the library may be in the middle of a walk over that model.
  static void retire(nn::Child<nn::Module> module);

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

/// An argument that is a Python module, whose other half is an `M`.
template <class M>
struct Held {
  nb::object owner;
  const Native* native;
  M* module;

  M& operator*() const { return *module; }
  M* operator->() const { return module; }
};
using Model = Held<nn::Module>;

/// For a long call on a module: its turn, without the GIL.
class Working {
 public:
  template <class M>
  explicit Working(const Held<M>& held) : turn_(*held.native) {}

 private:
  Turn turn_;
  Unlocked unlocked_;
};

/// `function`, called on a Python module in that way.
template <class Result, class M, class... Arguments>
auto working(Result (*function)(M&, Arguments...)) {
  return [function](const Held<std::remove_const_t<M>>& held, Arguments... arguments) -> Result {
    const Working scope(held);
    return function(*held, arguments...);
  };
}

template <class M>
struct Conversion<Held<M>> {
  static constexpr auto name = nb::detail::const_name("stepgrad.nn.Module");
  static std::optional<Held<M>> from(nb::handle object) {
    const auto& native = nb::cast<const Native&>(object.attr("_native"));
    auto* module = dynamic_cast<M*>(native.module.get());
    if (module == nullptr) return {};
    return Held<M>{nb::borrow(object), &native, module};
  }
};

/// The Python half, which is made if there is none.
nb::object wrap(const nn::Child<nn::Module>& module);

template <class M>
struct Conversion<nn::Child<M>> {
  static constexpr auto name = nb::detail::io_name("stepgrad.nn.Module", "typing.Any");
  static std::optional<nn::Child<M>> from(nb::handle object) {
    const auto held = Conversion<Held<M>>::from(object);
    if (!held) return {};
    return held->native->module.template as<M>();
  }
  static nb::object to(const nn::Child<M>& child) { return wrap(child); }
};

/// What the library's half knows of a Python class.
class Script {
 public:
  virtual ~Script() = default;
  /// The `forward` of the library's class.
  virtual Tensor inherited_forward(const std::vector<Tensor>& inputs) = 0;

  std::string class_name;
  bool has_forward = false;

 protected:
  static Tensor run_forward(nn::Module& module, const std::vector<Tensor>& inputs);
  /// Only with the GIL. Throws if the Python half has gone.
  static nb::object owner_of(const nn::Module& module);
};

/// A module of the library, whose `forward` Python may override.
template <class Base>
class Scripted : public Base, public Script {
 public:
  using Base::Base;
  explicit Scripted(Base&& base) : Base(std::move(base)) {}

  Tensor forward_many(const std::vector<Tensor>& inputs) override {
    return has_forward ? run_forward(*this, inputs) : inherited_forward(inputs);
  }
  Tensor inherited_forward(const std::vector<Tensor>& inputs) override {
    check_interrupt();
    return Base::forward_many(inputs);
  }
  std::string type_name() const override {
    return class_name.empty() ? Base::type_name() : class_name;
  }
};

/// For the constructor of a Python class.
template <class Base>
Native scripted(Base base) {
  return Native(Scripted<Base>(std::move(base)));
}

/// An option of a layer, which Python reads and writes as an attribute.
struct Field {
  const char* name;
  void* (*find)(nn::Module& module);  ///< Null for a module of another class.
  nb::object (*get)(const void* place);
  void (*set)(void* place, nb::handle value);
};
std::vector<Field>& fields();

/// The parameters, buffers, options and children.
void bind_members(nb::class_<Native>& native);

/// The values of an option whose type is `T` appear as a `Shown`.
template <class T, class Shown = T>
void def_field(const char* name, void* (*find)(nn::Module&)) {
  fields().push_back(
      {name, find, [](const void* place) { return nb::cast(Shown(*static_cast<const T*>(place))); },
       [](void* place, nb::handle value) {
         *static_cast<T*>(place) = expect<T>(value, "a layer's option", "another type");
       }});
}

}  // namespace stepgrad::python
