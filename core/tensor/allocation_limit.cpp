#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/allocation_limit.hpp>
#include <utility>

namespace stepgrad {
namespace {

thread_local AllocationLimit* innermost_limit = nullptr;

}  // namespace

AllocationLimit::AllocationLimit(int64_t bytes)
    : limit_(bytes), outer_(std::exchange(innermost_limit, this)) {}

AllocationLimit::~AllocationLimit() { innermost_limit = outer_; }

void AllocationLimit::count(int64_t bytes) {
  for (AllocationLimit* scope = innermost_limit; scope != nullptr; scope = scope->outer_) {
    STEPGRAD_CHECK(bytes <= scope->limit_ - scope->taken_, ValueError,
                   "its tensors would take more than {} bytes", scope->limit_);
    scope->taken_ += bytes;
  }
}

}  // namespace stepgrad
