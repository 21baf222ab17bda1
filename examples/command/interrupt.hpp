#pragma once

#include <stepgrad/core/support/error.hpp>

namespace command {

/// The run was told to stop, and has saved its checkpoint.
struct Interrupted : stepgrad::Error {
  Interrupted(std::string message, int signal) : Error(std::move(message)), signal(signal) {}
  int signal;
};

/// While it lives, Ctrl-C and a scheduler's SIGTERM are noted, and do not end the program.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  /// The signal that has come, or 0.
  static int signal();
};

}  // namespace command
