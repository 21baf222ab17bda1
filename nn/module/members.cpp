#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/module/module.hpp>
#include <unordered_map>
#include <utility>

namespace stepgrad::nn {

struct CloneScope::Copies {
  std::unordered_map<const Module*, std::shared_ptr<Module>> modules;
  std::unordered_map<const Slot*, std::shared_ptr<Slot>> slots;
  std::unordered_map<uint64_t, Tensor> tensors;
  bool begun = true;
};

thread_local CloneScope::Copies* CloneScope::current = nullptr;

CloneScope::CloneScope()
    : copies_(std::make_unique<Copies>()), outer_(std::exchange(current, copies_.get())) {}

CloneScope::CloneScope(const Module& module, const std::type_info& type) : CloneScope() {
  STEPGRAD_CHECK(typeid(module) == type, TypeError,
                 "got a {} through a reference to its base class; pass it as its own class",
                 module.type_name());
  copies_->begun = false;
}

CloneScope::~CloneScope() { current = outer_; }

bool CloneScope::begin_copying() {
  if (current != nullptr) current->begun = true;
  return current != nullptr;
}

std::shared_ptr<Slot> CloneScope::copy(const std::shared_ptr<Slot>& slot) {
  if (current == nullptr || !current->begun) return slot;
  std::shared_ptr<Slot>& copied = current->slots[slot.get()];
  if (copied) return copied;
  copied = std::make_shared<Slot>(Slot{{}, {}, slot->step_rules, slot->load_rule, {}});
  if (slot->master.defined()) {
    const Unobserved unobserved;
    Tensor& master = current->tensors[slot->master.id()];
    if (!master.defined())
      master = slot->master.clone().requires_grad_(slot->master.requires_grad());
    copied->master = master;
  }
  return copied;
}

std::shared_ptr<Module> CloneScope::copy(const std::shared_ptr<Module>& module, Copier copier) {
  if (current == nullptr || !current->begun || !module) return module;
  const auto [entry, is_new] = current->modules.try_emplace(module.get());
  std::shared_ptr<Module>& copied = entry->second;
  if (is_new) copied = copier(*module);
  STEPGRAD_CHECK(
      copied, Error,
      "clone: {} cannot be copied; it needs a copy constructor, and its hooks must reach "
      "it through call.module, not hold it",
      module->type_name());
  return copied;
}

void Parameter::tie(const Parameter& other) const {
  STEPGRAD_CHECK(master().shape() == other.master().shape(), ValueError,
                 "tie: got shapes {} and {}, expected the same", to_string(master().shape()),
                 to_string(other.master().shape()));
  slot()->master = other.master();
}

}  // namespace stepgrad::nn
