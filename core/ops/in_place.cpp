#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/in_place.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

using Operator = Tensor (*)(const Operand&, const Operand&);

void check_fits(const char* op, const Tensor& destination, const Tensor& source) {
  STEPGRAD_CHECK(broadcast_shapes(op, destination.shape(), source.shape()) == destination.shape(),
                 ValueError, "{}: got shape {}, expected one that broadcasts to {}", op,
                 to_string(source.shape()), to_string(destination.shape()));
}

/// What an op gets in place of `a`. It stays as it was for whoever keeps the op's inputs.
Tensor twin_of(const Tensor& a) { return Tensor(std::make_shared<TensorImpl>(a.impl())); }

/// Whether a gradient or an interceptor has to follow a change to `a`. If so its memory is left
/// alone, and it comes to stand for the result.
bool is_followed(const char* op, const Tensor& a, bool source_requires_grad) {
  const bool parameter = a.requires_grad() && a.is_leaf();
  const bool shared_view = a.impl().is_view && a.impl().storage.use_count() > 1;
  if (!is_grad_enabled() || !(a.requires_grad() || source_requires_grad))
    return InterceptorScope::active() && !parameter && !shared_view;
  STEPGRAD_CHECK(!parameter, Error,
                 "{}: the tensor is a leaf that requires a gradient; update it in a NoGrad scope",
                 op);
  STEPGRAD_CHECK(!shared_view, Error,
                 "{}: the tensor is a view, and gradients do not follow writes through views; "
                 "compute a new tensor",
                 op);
  return true;
}

void check_holds(const char* op, const Tensor& a, DType result) {
  STEPGRAD_CHECK(is_floating_point(a.dtype()) || result == a.dtype() ||
                     (is_integer(a.dtype()) && is_integer(result)),
                 TypeError,
                 "{}: the result is {}, which a tensor of {} cannot hold; convert it first", op,
                 to_string(result), to_string(a.dtype()));
}

const Tensor& update(const char* op, const Tensor& a, const Operand& operand, Formula formula,
                     Operator apply) {
  const Tensor b = operand.beside(a);
  const DType promoted = result_type({a, b});
  const DType dtype = formula == Formula::div ? real_type(promoted) : promoted;
  check_holds(op, a, dtype);
  STEPGRAD_CHECK(formula != Formula::sub || dtype != bool_, TypeError,
                 "{}: got two bool tensors; use logical_xor", op);
  check_fits(op, a, b);

  if (is_followed(op, a, b.requires_grad())) {
    const Tensor before = twin_of(a);
    const Tensor after = apply(before, b.id() == a.id() ? before : b).to(a.dtype());
    a.impl() = after.impl();
  } else {
    check_writable(op, a, b);
    const Unobserved unobserved;
    compute_into(a, formula, {a, b.impl().storage == a.impl().storage ? b.clone() : b}, dtype);
  }
  return a;
}

}  // namespace

void check_writable(const char* op, const Tensor& destination, const Tensor& source) {
  const bool differentiated =
      destination.requires_grad() || (source.defined() && source.requires_grad());
  STEPGRAD_CHECK(
      !differentiated || !is_grad_enabled(), Error,
      "{}: writing in place would lose a gradient; do it in a NoGrad scope, or compute a "
      "new tensor",
      op);
  for (int axis = 0; axis < destination.dim(); ++axis) {
    STEPGRAD_CHECK(destination.shape()[axis] <= 1 || destination.strides()[axis] != 0, ValueError,
                   "{}: the destination is expanded, so its elements share memory; clone it first",
                   op);
  }
  InterceptorScope::report_escape("writing to it in place", destination);
  if (!source.defined()) return;
  InterceptorScope::report_escape("writing it into another tensor", source);
  check_fits(op, destination, source);
}

void apply_in_place(const char* op, const Tensor& a, FunctionRef<Tensor(const Tensor&)> compute) {
  const Tensor result = compute(twin_of(a));
  check_holds(op, a, result.dtype());
  check_fits(op, a, result);
  if (is_followed(op, a, result.requires_grad())) {
    const Tensor after = result.to(a.dtype());
    a.impl() = after.impl();
  } else {
    a.copy_(result);
  }
}

const Tensor& operator+=(const Tensor& a, const Operand& b) {
  return update("+=", a, b, Formula::add, operator+);
}
const Tensor& operator-=(const Tensor& a, const Operand& b) {
  return update("-=", a, b, Formula::sub, operator-);
}
const Tensor& operator*=(const Tensor& a, const Operand& b) {
  return update("*=", a, b, Formula::mul, operator*);
}
const Tensor& operator/=(const Tensor& a, const Operand& b) {
  return update("/=", a, b, Formula::div, operator/);
}

}  // namespace stepgrad
