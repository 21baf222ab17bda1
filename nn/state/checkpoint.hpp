#pragma once

#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/nn/module/module.hpp>
#include <stepgrad/nn/state/archive.hpp>

namespace stepgrad::nn {

/// All that a training run needs to go on as if it had never stopped:
///
///     nn::Checkpoint checkpoint{{"model", model}, {"optimizer", optimizer}, {"loader", loader}};
///
/// It refers to its parts, which must outlive it. The calling thread's default generator is always
/// included. Gradients are not, so save after the optimizer's step.
class Checkpoint {
 public:
  struct Part {
    Part(std::string name, Module& model);
    Part(std::string name, Stateful& object);  ///< An optimizer, a schedule or a loader.
    Part(std::string name, Generator& generator);
    Part(std::string name, Tensor& value);
    Part(std::string name, int64_t& value);
    Part(std::string name, double& value);

    std::string name;
    std::function<void(Archive&)> list_state;
  };
  Checkpoint(std::initializer_list<Part> parts) : parts_(parts) {}
  void add(Part part) { parts_.push_back(std::move(part)); }

  /// Atomic: a crash leaves the previous file whole.
  void save(const std::string& path) const;
  /// Restores every part, or throws and changes none.
  void load(const std::string& path) const;

 private:
  void list_state(Archive& archive) const;
  std::vector<Part> parts_;
};

}  // namespace stepgrad::nn
