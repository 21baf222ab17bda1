#pragma once

#include <exception>
#include <string>
#include <utility>

namespace stepgrad {

/// Everything stepgrad throws. Thrown as itself, it means "not possible in this state".
class Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

  /// Puts `place` before the message. The innermost place is the useful one, so it is kept.
  void locate(const std::string& place) {
    if (!std::exchange(located_, true)) message_ = place + ": " + message_;
  }

 private:
  std::string message_;
  bool located_ = false;
};

/// A shape, option or value that the call cannot take.
struct ValueError : Error {
  using Error::Error;
};
/// An axis, index or label out of range.
struct IndexError : Error {
  using Error::Error;
};
/// A dtype that the call cannot take.
struct TypeError : Error {
  using Error::Error;
};
/// A file that cannot be read or written, or that holds something other than it should.
struct FileError : Error {
  using Error::Error;
};

}  // namespace stepgrad
