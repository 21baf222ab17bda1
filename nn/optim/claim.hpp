#pragma once

#include <stepgrad/nn/module/members.hpp>

namespace stepgrad::nn {

/// An optimizer's hold on one parameter. It notices when the model has changed so that a gradient
/// would go unused: a silent fault, because training would still seem to work.
class Claim {
 public:
  explicit Claim(const Trainable& parameter);

  /// Appends the names of tensors that have a gradient and no optimizer, and that have since taken
  /// this parameter's slot or joined it as latecomers.
  void find_orphans(std::vector<std::string>& names) const;

 private:
  bool knew(size_t position, const std::weak_ptr<Slot>& latecomer) const;

  uint64_t tensor_id_;
  std::shared_ptr<const Slot> slot_;
  std::vector<std::weak_ptr<Slot>> known_latecomers_;
  std::shared_ptr<void> registration_;
};

}  // namespace stepgrad::nn
