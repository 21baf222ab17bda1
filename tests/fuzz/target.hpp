#pragma once

#include <string>
#include <vector>

#include "support/scratch.hpp"

namespace stepgrad::fuzz {

using Seeds = std::vector<std::string>;

/// `run` reads an input, and uses what it read. It may return or throw an `Error`. All else is a
/// fault: another exception, a sanitizer's report, too much memory or too much time.
struct Target {
  const char* name;
  Seeds (*seeds)();
  void (*run)(const std::string& input);
  /// Keeps refused inputs out of the corpus. A slow target would spend its time on their offspring.
  bool drops_refused = false;
};

std::vector<Target> data_targets();
std::vector<Target> model_targets();

inline const testing::Scratch& scratch() {
  static const testing::Scratch folder;
  return folder;
}

}  // namespace stepgrad::fuzz
