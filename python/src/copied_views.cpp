#include "copied_views.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad::python {
namespace {

/// Each copy with its source, and each source with its copies. It keeps none of them alive.
struct Counterparts {
  std::mutex mutex;
  std::multimap<std::weak_ptr<Storage>, std::weak_ptr<Storage>, std::owner_less<>> pairs;
  size_t size_after_sweep = 0;
};

Counterparts& counterparts() {
  static auto* const all = new Counterparts;  // Never destroyed, as threads may outlive statics.
  return *all;
}

}  // namespace

Tensor view_or_copy(const Tensor& x, const Shape& shape) {
  Tensor result = x.reshape(shape);
  const std::shared_ptr<Storage>&source = x.impl().storage, &copy = result.impl().storage;
  if (copy == source) return result;
  Counterparts& all = counterparts();
  const std::lock_guard lock(all.mutex);
  if (all.pairs.size() > 2 * all.size_after_sweep) {
    std::erase_if(all.pairs,
                  [](const auto& pair) { return pair.first.expired() || pair.second.expired(); });
    all.size_after_sweep = all.pairs.size();
  }
  all.pairs.emplace(copy, source);
  all.pairs.emplace(source, copy);
  return result;
}

bool has_copied_view(const Tensor& x) {
  Counterparts& all = counterparts();
  const std::lock_guard lock(all.mutex);
  const auto [first, last] = all.pairs.equal_range(x.impl().storage);
  return std::any_of(first, last, [](const auto& pair) { return !pair.second.expired(); });
}

void check_no_copied_view(const Tensor& x) {
  STEPGRAD_CHECK(!has_copied_view(x), Error,
                 "cannot write in place: view() had to copy this memory, as it does to flatten a "
                 "convolution's result, so the change would not reach the other tensor; call "
                 "contiguous() before view(), or use reshape() if the two need not share");
}

}  // namespace stepgrad::python
