#pragma once

// The handles through which a module holds its parameters, buffers and children.

#include <concepts>
#include <stepgrad/core/support/error.hpp>
#include <stepgrad/core/tensor/tensor.hpp>
#include <string>
#include <typeinfo>

namespace stepgrad {
/// Makes argument-dependent lookup find the tensor operators for things that convert to a tensor.
struct TensorLike {};
}  // namespace stepgrad

namespace stepgrad::nn {

class Module;

/// What every optimizer must respect when it moves a parameter.
struct StepRules {
  bool weight_decay = true;
  /// If above 0, one step changes an element by at most this share of itself, so it keeps its sign.
  double max_relative_step = 0;
  /// The steps of an element that is smaller than this shrink in proportion to it.
  double damp_below = 0;
};

/// What loading a state does with a buffer.
enum class LoadRule {
  same_shape,
  any_shape,   ///< The buffer takes its shape from the data that it has seen.
  same_value,  ///< It records a setting, and a state made under another one is refused.
  not_saved,
};

/// A named place for a tensor. During one call a hook may put a substitute before the master.
struct Slot {
  Tensor master, substitute;
  StepRules step_rules;
  LoadRule load_rule = LoadRule::same_shape;
  /// Parameters that joined this one's module later, which an older optimizer cannot know of.
  std::vector<std::pair<std::string, std::weak_ptr<Slot>>> latecomers;
};

/// While one lives, copying a handle below copies what it points to, each thing once.
class CloneScope {
 public:
  [[nodiscard]] CloneScope();
  /// Checks that `module` is exactly a `type`, so that no part of it is sliced off. This one waits
  /// for `begin_copying`: if the module is moved instead, its const handles must stay its own.
  [[nodiscard]] CloneScope(const Module& module, const std::type_info& type);
  CloneScope(const CloneScope&) = delete;
  CloneScope& operator=(const CloneScope&) = delete;
  ~CloneScope();

  using Copier = std::shared_ptr<Module> (*)(const Module&);
  /// Returns whether there is a scope.
  static bool begin_copying();
  static std::shared_ptr<Slot> copy(const std::shared_ptr<Slot>& slot);
  static std::shared_ptr<Module> copy(const std::shared_ptr<Module>& module, Copier copier);

 private:
  struct Copies;
  static thread_local Copies* current;
  std::unique_ptr<Copies> copies_;
  Copies* outer_;
};

/// Reads as the tensor in a slot: the substitute if there is one, else the master.
class SlotHandle : public TensorLike {
 public:
  SlotHandle() = default;
  explicit SlotHandle(std::shared_ptr<Slot> slot) : slot_(std::move(slot)) {}
  SlotHandle(const SlotHandle& other) : slot_(CloneScope::copy(other.slot_)) {}
  SlotHandle(SlotHandle&&) = default;
  SlotHandle& operator=(const SlotHandle&) = default;
  SlotHandle& operator=(SlotHandle&&) = default;
  ~SlotHandle() = default;

  const Tensor& operator*() const {
    return slot_->substitute.defined() ? slot_->substitute : slot_->master;
  }
  const Tensor* operator->() const { return &**this; }
  operator const Tensor&() const { return **this; }

  /// The tensor that optimizers update, whatever a hook has substituted.
  const Tensor& master() const { return slot_->master; }
  const std::shared_ptr<Slot>& slot() const { return slot_; }

 private:
  std::shared_ptr<Slot> slot_ = std::make_shared<Slot>();
};

/// A tensor that a module learns. `register_parameter` makes one.
struct Parameter : SlotHandle {
  using SlotHandle::SlotHandle;
  /// Makes this parameter the same tensor as `other`: `head->weight.tie(embedding->weight)`.
  void tie(const Parameter& other) const;
};

/// A tensor that a module keeps but does not learn. `register_buffer` makes one.
struct Buffer : SlotHandle {
  using SlotHandle::SlotHandle;
  /// Replaces the tensor, perhaps by one of another shape.
  void set(Tensor value) const { slot()->master = std::move(value); }
};

/// What optimizers take: a master tensor and, if it belongs to a module, its slot.
struct Trainable : Tensor {
  Trainable(Tensor tensor, std::shared_ptr<const Slot> slot = nullptr)
      : Tensor(std::move(tensor)), slot(std::move(slot)) {}
  Trainable(const Parameter& parameter) : Trainable(parameter.master(), parameter.slot()) {}
  std::shared_ptr<const Slot> slot;
};

/// A shared module. Call it like the module, and reach its members with `->`.
template <class M>
class Child {
 public:
  Child() = default;
  template <std::derived_from<M> Concrete>
  Child(Concrete&& module) : copier_(&copy_as<Concrete>) {
    const CloneScope scope(module, typeid(Concrete));  // For a class that has no move constructor.
    module_ = std::make_shared<Concrete>(std::forward<Concrete>(module));
  }
  template <std::derived_from<M> Other>
  Child(const Child<Other>& other)
      : module_(CloneScope::copy(other.module_, other.copier_)), copier_(other.copier_) {}
  Child(const Child& other)
      : module_(CloneScope::copy(other.module_, other.copier_)), copier_(other.copier_) {}
  Child(Child&&) noexcept = default;
  Child& operator=(const Child&) = default;
  Child& operator=(Child&&) noexcept = default;
  ~Child() = default;

  explicit operator bool() const { return module_ != nullptr; }
  M* get() const { return static_cast<M*>(module_.get()); }
  M* operator->() const { return &**this; }
  M& operator*() const {
    if (!module_)
      throw Error("the nn::Child is empty; assign it, or check the class given to `as`");
    return *get();
  }
  /// Calls the module. The compiler fills in `caller`.
  Tensor operator()(const Tensor& x, const char* caller = __builtin_FUNCTION()) const {
    (**this).check_caller(caller);
    return (**this)(x);
  }
  template <class... More>
  Tensor operator()(const Tensor& x, const Tensor& y, const More&... more) const {
    return (**this)(x, y, more...);
  }

  /// The same module as an `Other`, or an empty handle if it is not one.
  template <class Other>
  Child<Other> as() const {
    Child<Other> result;
    if (dynamic_cast<Other*>(module_.get()) != nullptr) result.module_ = module_;
    result.copier_ = copier_;
    return result;
  }

 private:
  template <class>
  friend class Child;

  template <class Concrete>
  static std::shared_ptr<Module> copy_as(const Module& module) {
    if constexpr (std::is_copy_constructible_v<Concrete>) {
      return std::make_shared<Concrete>(static_cast<const Concrete&>(module));
    }
    return nullptr;
  }

  std::shared_ptr<Module> module_;
  CloneScope::Copier copier_ = nullptr;
};

template <std::derived_from<Module> M>
Child(M&&) -> Child<M>;

}  // namespace stepgrad::nn
