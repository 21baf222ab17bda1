#pragma once

#include <stepgrad/core/autograd/grad_mode.hpp>
#include <stepgrad/core/tensor/tensor.hpp>
#include <string>
#include <variant>

namespace stepgrad {

/// An argument of an op that is not a tensor.
struct Attribute {
  std::string name;
  std::variant<int64_t, double, Shape> value;
  bool operator==(const Attribute&) const = default;
};

/// An op's attributes. The getters throw if there is none of that name and type.
struct Attributes : std::vector<Attribute> {
  using vector::vector;
  bool has(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  const Shape& shape(std::string_view name) const;
};

/// One call of an op, with enough to make it again. An input that was left out is undefined.
struct OpCall {
  std::string name;
  std::vector<Tensor> inputs;
  Attributes attributes;
};

/// Sees the ops that run on this thread, and may replace their results. An op built from other ops
/// is seen as one.
class Interceptor {
 public:
  virtual ~Interceptor() = default;
  /// Returns `result`, or what the caller should get in its place.
  virtual Tensor intercept(const OpCall& call, Tensor result) = 0;
  /// The program is taking values out of `x`, or writing into it, so it may now do things that the
  /// ops alone do not show.
  virtual void escape(const char* /*how*/, const Tensor& /*x*/) {}
};

/// Installs an interceptor while it lives; with null, it hides those that are installed. The outer
/// of two interceptors sees each op first, and also sees the ops that the inner one runs.
class InterceptorScope {
 public:
  [[nodiscard]] explicit InterceptorScope(Interceptor* interceptor);
  InterceptorScope(const InterceptorScope&) = delete;
  InterceptorScope& operator=(const InterceptorScope&) = delete;
  ~InterceptorScope();

  /// Whether any interceptor would see an op that ran now.
  static bool active();
  /// Shows a finished op to the interceptors that this scope hides.
  Tensor show(const OpCall& call, Tensor result) const;
  /// Calls `escape` on every interceptor that would see an op now.
  static void report_escape(const char* how, const Tensor& x);

 private:
  Interceptor* interceptor_;
  const InterceptorScope* outer_;
};

/// Hides ops from interceptors and from autograd: for bookkeeping that is not part of the model.
class Unobserved {
 public:
  [[nodiscard]] Unobserved() = default;

 private:
  InterceptorScope hidden_{nullptr};
  NoGrad no_grad_;
};

}  // namespace stepgrad
