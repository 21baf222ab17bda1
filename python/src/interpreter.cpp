#include "interpreter.hpp"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <exception>
#include <stepgrad/core/support/error.hpp>
#include <string_view>
#include <thread>

namespace stepgrad::python {
namespace {

void set_error(nb::handle kind, const Error& error) {
  const std::string_view what = error.what();
  // The message may quote bytes from a file, and its remedy is spelt for C++.
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(what.data(), std::ssize(what), "replace"));
  const nb::object respelt = text.attr("replace")("::", ".").attr("replace")("NoGrad", "no_grad");
  PyErr_SetObject(kind.ptr(), respelt.ptr());
}

nb::object kind_named(const char* name) {
  return nb::module_::import_("stepgrad.errors").attr(name);
}

nb::handle kind_of(const FileError& error) {
  const auto mentions = [&](int code) { return std::strstr(error.what(), std::strerror(code)); };
  if (mentions(ENOENT) != nullptr) return PyExc_FileNotFoundError;
  return mentions(EACCES) != nullptr ? PyExc_PermissionError : PyExc_OSError;
}

}  // namespace

Unlocked::~Unlocked() { PyEval_RestoreThread(state_); }

// An exiting interpreter ends a daemon thread by unwinding it when it next asks for the GIL.
// Meeting a noexcept frame, that would abort the process, so the thread waits for the process's end
// instead.
void park_daemon_threads_at_exit() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    static const std::thread::id exiting = std::this_thread::get_id();
    static const std::terminate_handler usual = std::set_terminate([] {
      while (Py_IsInitialized() == 0 && std::this_thread::get_id() != exiting) pause();
      usual();
    });
  }));
}

void check_interrupt() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point due;
  const Clock::time_point now = Clock::now();
  if (now < due) return;
  due = now + std::chrono::milliseconds(50);
  const Locked locked;
  if (locked && PyErr_CheckSignals() != 0) throw nb::python_error();
}

Shared::Shared(nb::object object)
    : object_(object.release().ptr(), [](PyObject* held) {
        if (!nb::is_alive()) return;
        if (const Locked locked; locked) Py_DECREF(held);
      }) {}

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ValueError& error) {
      set_error(kind_named("ValueError"), error);
    } catch (const IndexError& error) {
      set_error(kind_named("IndexError"), error);
    } catch (const TypeError& error) {
      set_error(kind_named("TypeError"), error);
    } catch (const FileError& error) {
      set_error(kind_of(error), error);
    } catch (const Error& error) {
      set_error(PyExc_RuntimeError, error);
    }
  });
}

}  // namespace stepgrad::python
