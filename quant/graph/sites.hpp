#pragma once

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::quant {

/// Names the ops of a forward pass so that the next pass gives them the same names: by the module
/// that ran each, and by how many of its kind that module has run before. Ops in hooks are counted
/// apart, so that a hook added later renames nothing.
class SiteNamer {
 public:
  explicit SiteNamer(const nn::Module& root) : root_(root) {}

  struct Site {
    std::string path, name;
    bool operator==(const Site&) const = default;
  };
  /// The site of an op that has just run.
  Site next(const std::string& op);

 private:
  struct Count {
    const nn::Module* module;
    std::string name;
    int count;
  };
  const nn::Module& root_;
  std::vector<Count> counts_;
};

}  // namespace stepgrad::quant
