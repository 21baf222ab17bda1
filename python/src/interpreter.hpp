#pragma once

// Living with the interpreter: its lock, its signals and its exit.

#include <nanobind/nanobind.h>

#include <memory>

namespace nb = nanobind;

namespace stepgrad::python {

/// Releases the GIL while it lives.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_;
};

/// For `def`: the function runs without the GIL.
inline constexpr nb::call_guard<Unlocked> unlocked{};

using Locked = nb::gil_scoped_acquire;

/// Throws if a signal handler raises, as for Ctrl-C. It looks only a few times a second, so it is
/// cheap enough for any loop that runs without the GIL.
void check_interrupt();

/// A Python object that C++ may copy and drop on any thread, even after the interpreter has gone.
/// The garbage collector cannot see this reference.
class Shared {
 public:
  explicit Shared(nb::object object);
  /// Only with the GIL.
  nb::handle operator*() const { return object_.get(); }

 private:
  std::shared_ptr<PyObject> object_;
};

void park_daemon_threads_at_exit();

/// Has the library's errors arrive as Python's own exceptions.
void translate_errors();

}  // namespace stepgrad::python
