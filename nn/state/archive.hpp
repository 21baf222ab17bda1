#pragma once

#include <functional>
#include <set>
#include <stepgrad/core/io/tensor_map.hpp>
#include <stepgrad/core/support/function_ref.hpp>
#include <stepgrad/nn/module/members.hpp>

namespace stepgrad::nn {

using StateDict = TensorMap;

/// What a load that was not strict passed over.
struct IncompatibleKeys {
  std::vector<std::string> missing_keys, unexpected_keys;
};

/// Saves or loads state. An object lists its parts to an archive once, and that serves both ways.
/// Loading only checks them at first, and writes when all have passed, so it is all or nothing.
class Archive {
 public:
  using Visit = FunctionRef<void(Archive&)>;
  /// The tensors in the result share memory with those listed.
  static StateDict save(Visit list_parts);
  static IncompatibleKeys load(const StateDict& state, Visit list_parts, bool strict = true);

  /// Loading copies into `value`, or, under `any_shape`, may replace it.
  void tensor(const std::string& name, Tensor& value, LoadRule rule = LoadRule::same_shape);
  /// A count, from 0 to `most`.
  void number(const std::string& name, int64_t& value, int64_t most = INT64_MAX / 2);
  /// A finite number, 0 or more.
  void number(const std::string& name, double& value);
  /// Something that must be the same when the state is loaded.
  void setting(const std::string& name, Scalar value);
  /// Runs `action` after a load has written the parts listed so far.
  void after_load(std::function<void()> action);
  /// Puts "name." before the names that `list_parts` lists.
  void within(const std::string& name, Visit list_parts);

 private:
  explicit Archive(const StateDict* source) : source_(source) {}
  /// Saves `value`; or returns what to load into it, if that is there and fits.
  Tensor exchange(const std::string& name, const Tensor& value, LoadRule rule);
  void check_tie(const std::string& name, const Tensor& value);
  void mismatch(const std::string& name, const std::string& problem);

  const StateDict* source_;  ///< Null when saving.
  StateDict saved_;
  std::string prefix_;
  std::set<std::string> listed_;
  std::map<uint64_t, std::string> first_names_;           ///< By tensor, to find ties.
  std::vector<std::pair<std::string, uint64_t>> absent_;  ///< Name and tensor.
  std::vector<std::string> mismatches_;
  std::vector<std::function<void()>> writes_;
};

/// Anything but a module that a checkpoint can hold.
class Stateful {
 public:
  virtual ~Stateful() = default;
  virtual void list_state(Archive& archive) = 0;

  StateDict state_dict();
  void load_state_dict(const StateDict& state);
};

}  // namespace stepgrad::nn
