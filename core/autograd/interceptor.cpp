#include <algorithm>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/support/check.hpp>
#include <utility>

namespace stepgrad {
namespace {

thread_local const InterceptorScope* innermost = nullptr;

template <class T>
const T& find_attribute(const Attributes& attributes, std::string_view name) {
  for (const Attribute& attribute : attributes) {
    if (attribute.name == name && std::holds_alternative<T>(attribute.value)) {
      return std::get<T>(attribute.value);
    }
  }
  throw ValueError(fmt::format("the op has no attribute '{}' of the type asked for", name));
}

}  // namespace

bool Attributes::has(std::string_view name) const {
  return std::any_of(begin(), end(), [&](const Attribute& a) { return a.name == name; });
}
int64_t Attributes::integer(std::string_view name) const {
  return find_attribute<int64_t>(*this, name);
}
double Attributes::real(std::string_view name) const { return find_attribute<double>(*this, name); }
const Shape& Attributes::shape(std::string_view name) const {
  return find_attribute<Shape>(*this, name);
}

InterceptorScope::InterceptorScope(Interceptor* interceptor)
    : interceptor_(interceptor), outer_(std::exchange(innermost, this)) {}

InterceptorScope::~InterceptorScope() { innermost = outer_; }

bool InterceptorScope::active() {
  return innermost != nullptr && innermost->interceptor_ != nullptr;
}

Tensor InterceptorScope::show(const OpCall& call, Tensor result) const {
  if (outer_ == nullptr || outer_->interceptor_ == nullptr) return result;
  result = outer_->show(call, std::move(result));
  // While an interceptor runs, only those outside it are installed.
  const InterceptorScope restore(nullptr);
  innermost = outer_->outer_;
  return outer_->interceptor_->intercept(call, std::move(result));
}

void InterceptorScope::report_escape(const char* how, const Tensor& x) {
  for (const auto* scope = innermost; scope != nullptr && scope->interceptor_ != nullptr;
       scope = scope->outer_) {
    scope->interceptor_->escape(how, x);
  }
}

}  // namespace stepgrad
