#include <cmath>
#include <cstring>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/in_place.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/state/archive.hpp>
#include <utility>

namespace stepgrad::nn {
namespace {

/// `b` has the shape of `a`, and is compared in the dtype of `a`.
bool same_bits(const Tensor& a, const Tensor& b) {
  return a.numel() == 0 || std::memcmp(a.contiguous().raw_data(),
                                       b.to(a.dtype()).contiguous().raw_data(), a.nbytes()) == 0;
}

std::string describe_values(const Tensor& x) {
  constexpr int64_t most_shown = 8;
  const Tensor flat = x.flatten();
  std::string text;
  for (int64_t i = 0; i < std::min(x.numel(), most_shown); ++i) {
    text += i == 0 ? "" : ", ";
    text += visit_dtype(x.dtype(), [&]<class T>() { return fmt::format("{}", flat[i].item<T>()); });
  }
  return x.numel() == 1 ? text : "[" + text + (x.numel() > most_shown ? ", ...]" : "]");
}

/// Why `stored` cannot be loaded into `value`; empty if it can.
std::string find_problem(const Tensor& value, const Tensor& stored, LoadRule rule) {
  const auto differ = [](const std::string& in_state, const std::string& here) {
    return fmt::format("is {} in the state and {} here", in_state, here);
  };
  if (stored.dtype() != value.dtype() &&
      !(is_floating_point(stored.dtype()) && is_floating_point(value.dtype())))
    return differ(to_string(stored.dtype()), to_string(value.dtype()));
  const bool same_shape = stored.shape() == value.shape();
  if (rule == LoadRule::same_value && !(same_shape && same_bits(value, stored)))
    return differ(describe_values(stored), describe_values(value));
  if (rule == LoadRule::same_shape && !same_shape)
    return differ("of shape " + to_string(stored.shape()), to_string(value.shape()));
  return "";
}

}  // namespace

StateDict Archive::save(Visit list_parts) {
  const Unobserved unobserved;
  Archive archive(nullptr);
  list_parts(archive);
  return std::move(archive.saved_);
}

IncompatibleKeys Archive::load(const StateDict& state, Visit list_parts, bool strict) {
  const Unobserved unobserved;
  Archive archive(&state);
  list_parts(archive);

  IncompatibleKeys keys;
  for (const auto& [name, id] : archive.absent_) {
    // A tied tensor needs to be there under only one of its names.
    if (archive.first_names_.count(id) == 0) keys.missing_keys.push_back(name);
  }
  for (const auto& [name, stored] : state) {
    if (archive.listed_.count(name) == 0) keys.unexpected_keys.push_back(name);
  }
  std::string report;
  for (const std::string& mismatch : archive.mismatches_) report += "\n  mismatched: " + mismatch;
  if (strict) {
    for (const std::string& name : keys.missing_keys) report += "\n  missing: " + name;
    for (const std::string& name : keys.unexpected_keys) report += "\n  unexpected: " + name;
  }
  STEPGRAD_CHECK(report.empty(), ValueError,
                 "the state does not fit, so nothing was loaded; build the objects as they were "
                 "when it was saved{}",
                 report);
  for (const auto& write : archive.writes_) write();
  return keys;
}

Tensor Archive::exchange(const std::string& name, const Tensor& value, LoadRule rule) {
  const std::string path = prefix_ + name;
  STEPGRAD_CHECK(listed_.insert(path).second, ValueError, "the state has two parts named '{}'",
                 path);
  if (source_ == nullptr) {
    if (value.defined() && first_names_.emplace(value.id(), path).second)
      saved_.set(path, value.detach());
    return {};
  }
  if (!source_->contains(path)) {
    if (value.defined()) absent_.emplace_back(path, value.id());
    return {};
  }
  if (!value.defined()) return source_->at(path);
  const std::string problem = find_problem(value, source_->at(path), rule);
  check_tie(name, value);
  if (problem.empty()) return source_->at(path);
  mismatch(name, problem);
  return {};
}

void Archive::check_tie(const std::string& name, const Tensor& value) {
  const auto [first, is_first] = first_names_.emplace(value.id(), prefix_ + name);
  if (is_first) return;
  const Tensor &earlier = source_->at(first->second), &later = source_->at(prefix_ + name);
  if (earlier.shape() != later.shape() || !same_bits(earlier, later))
    mismatch(name,
             fmt::format("is tied to {} here, and differs from it in the state", first->second));
}

void Archive::mismatch(const std::string& name, const std::string& problem) {
  mismatches_.push_back(fmt::format("{}{} {}", prefix_, name, problem));
}

void Archive::tensor(const std::string& name, Tensor& value, LoadRule rule) {
  if (rule == LoadRule::not_saved || (!value.defined() && rule != LoadRule::any_shape)) return;
  const Tensor stored = exchange(name, value, rule);
  if (!stored.defined() || rule == LoadRule::same_value) return;
  // A copy, made now: the state may share memory with something that is written before this is.
  const Tensor copy = stored.to(value.defined() ? value.dtype() : stored.dtype()).clone();
  if (value.defined() && value.shape() == copy.shape()) {
    check_writable("load", value);
    after_load([value, copy] { value.copy_(copy); });
  } else {
    copy.requires_grad_(value.defined() && value.requires_grad());
    after_load([&value, copy] { value = copy; });
  }
}

void Archive::number(const std::string& name, int64_t& value, int64_t most) {
  const Tensor stored = exchange(name, scalar_tensor(value), LoadRule::same_shape);
  if (!stored.defined()) return;
  const auto loaded = stored.item<int64_t>();
  if (loaded < 0 || loaded > most)
    mismatch(name, fmt::format("is {}, expected 0 to {}", loaded, most));
  after_load([&value, loaded] { value = loaded; });
}

void Archive::number(const std::string& name, double& value) {
  const Tensor stored = exchange(name, scalar_tensor(value, float64), LoadRule::same_shape);
  if (!stored.defined()) return;
  const double loaded = stored.item();
  if (!std::isfinite(loaded) || loaded < 0)
    mismatch(name, fmt::format("is {}, expected a finite number, 0 or more", loaded));
  after_load([&value, loaded] { value = loaded; });
}

void Archive::setting(const std::string& name, Scalar value) {
  exchange(name, scalar_tensor(value, value.dtype()), LoadRule::same_value);
}

void Archive::after_load(std::function<void()> action) { writes_.push_back(std::move(action)); }

void Archive::within(const std::string& name, Visit list_parts) {
  const std::string outer = std::exchange(prefix_, name.empty() ? prefix_ : prefix_ + name + ".");
  list_parts(*this);
  prefix_ = outer;
}

StateDict Stateful::state_dict() {
  return Archive::save([this](Archive& archive) { list_state(archive); });
}

void Stateful::load_state_dict(const StateDict& state) {
  Archive::load(state, [this](Archive& archive) { list_state(archive); });
}

}  // namespace stepgrad::nn
