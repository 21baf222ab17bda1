#pragma once

#include <string>

namespace stepgrad::nn {

/// What a message calls the module at `path`. The root's path is empty.
inline std::string describe_path(const std::string& path) {
  return path.empty() ? "the model" : path;
}

}  // namespace stepgrad::nn
