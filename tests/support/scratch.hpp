#pragma once

#include <string>
#include <vector>

namespace stepgrad::testing {

/// A new temporary folder, removed with all in it at the end of the scope.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  /// Makes a file, and returns its path.
  std::string write(const std::string& name, const std::string& bytes) const;
  std::string read(const std::string& name) const;
  /// Sorted.
  std::vector<std::string> names() const;

 private:
  std::string folder_;
};

}  // namespace stepgrad::testing
