#pragma once

#include <functional>
#include <stepgrad/nn/module/members.hpp>

namespace stepgrad::nn {

/// One call of a module, as its hooks see it. When the call ends, even by an exception, every
/// substitute is withdrawn.
class Call {
 public:
  Call(Module& module, std::vector<Tensor> inputs);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  Module& module;
  std::vector<Tensor> inputs;
  Tensor output;            ///< Undefined until `forward` has run.
  bool in_forward = false;  ///< As opposed to in a hook.

  /// Runs the module's `forward` on `inputs`, without hooks, and sets `output`.
  void run_forward();

  /// What the module would read as its parameter `name` now.
  const Parameter& parameter(const std::string& name) const;
  /// Has the module read `value` in place of a parameter until this call ends.
  void substitute(const std::string& name, Tensor value);
  void substitute(const Parameter& parameter, Tensor value);
  /// Keeps `guard` alive until this call ends. Guards are released last first.
  void keep(std::shared_ptr<void> guard) { guards_.push_back(std::move(guard)); }

  /// Runs `hook` for this call only, after all the module's own hooks, unless one of those throws.
  void add_last_hook(std::function<void(Call&)> hook) { last_hooks_.push_back(std::move(hook)); }

  /// The innermost call running on this thread, and the call that made this one; or null.
  static Call* current();
  Call* caller() const { return caller_; }
  /// The module's dotted path from the outermost module being called.
  std::string path() const;

 private:
  friend class Module;

  Call* caller_;
  std::vector<std::function<void(Call&)>> last_hooks_;
  std::vector<std::pair<std::shared_ptr<Slot>, Tensor>> displaced_;
  std::vector<std::shared_ptr<void>> guards_;
};

/// What `register_forward_pre_hook` and `register_forward_hook` take.
using Hook = std::function<void(Call&)>;

struct HookList {
  struct Entry {
    uint64_t id;
    bool before_forward;
    std::shared_ptr<Hook> hook;  // Shared, so that a hook can remove itself while it runs.
  };
  std::vector<Entry> entries;
};

/// Removes a hook when asked. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  HookHandle() = default;
  HookHandle(const std::shared_ptr<HookList>& list, bool before_forward, Hook hook, bool prepend);
  void remove() const;

 private:
  friend class Module;
  void remove_from(HookList& list) const;

  std::weak_ptr<HookList> list_;
  uint64_t id_ = 0;
};

}  // namespace stepgrad::nn
