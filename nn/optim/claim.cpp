#include <algorithm>
#include <mutex>
#include <set>
#include <stepgrad/nn/optim/claim.hpp>

namespace stepgrad::nn {
namespace {

/// The tensors that live optimizers hold.
struct Registry {
  std::mutex mutex;
  std::multiset<uint64_t> tensor_ids;
};

Registry& registry() {
  static auto* instance = new Registry;  // Never destroyed, so that a global may hold an optimizer.
  return *instance;
}

std::shared_ptr<void> register_tensor(uint64_t id) {
  const auto release = [id](void* /*unused*/) {
    const std::lock_guard lock(registry().mutex);
    registry().tensor_ids.erase(registry().tensor_ids.find(id));
  };
  const std::lock_guard lock(registry().mutex);
  registry().tensor_ids.insert(id);
  return {nullptr, release};
}

bool is_orphan(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.grad().defined()) return false;
  const std::lock_guard lock(registry().mutex);
  return registry().tensor_ids.count(tensor.id()) == 0;
}

}  // namespace

Claim::Claim(const Trainable& parameter)
    : tensor_id_(parameter.id()),
      slot_(parameter.slot),
      registration_(register_tensor(tensor_id_)) {
  if (!slot_) return;
  for (const auto& [name, latecomer] : slot_->latecomers) known_latecomers_.push_back(latecomer);
}

bool Claim::knew(size_t position, const std::weak_ptr<Slot>& latecomer) const {
  const auto same = [&](const std::weak_ptr<Slot>& known) {
    return !known.owner_before(latecomer) && !latecomer.owner_before(known);
  };
  return (position < known_latecomers_.size() && same(known_latecomers_[position])) ||
         std::any_of(known_latecomers_.begin(), known_latecomers_.end(), same);
}

void Claim::find_orphans(std::vector<std::string>& names) const {
  if (!slot_) return;
  const Tensor& master = slot_->master;
  if (master.defined() && master.id() != tensor_id_ && is_orphan(master))
    names.push_back("a replaced parameter of shape " + to_string(master.shape()));
  for (size_t i = 0; i < slot_->latecomers.size(); ++i) {
    const auto& [name, latecomer] = slot_->latecomers[i];
    if (knew(i, latecomer)) continue;
    if (const auto slot = latecomer.lock(); slot && is_orphan(slot->master)) names.push_back(name);
  }
}

}  // namespace stepgrad::nn
