#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

namespace stepgrad {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// An op on two operands. `da` and `db` say which gradients are wanted.
struct Binary {
  Binary(const char* name, const Operand& left, const Operand& right)
      : name(name),
        a(left.beside(right)),
        b(right.beside(left)),
        dtype(result_type({a, b})),
        op(name, {a, b}),
        da(op.needs_grad(0)),
        db(op.needs_grad(1)) {}

  Tensor value(Formula formula) const { return compute(formula, {a, b}, dtype, name); }

  const char* name;
  Tensor a, b;
  DType dtype;
  Op op;
  bool da, db;
};

Saved saved_if(bool needed, const Tensor& x) { return needed ? Saved(x) : Saved(); }

Tensor extremum(const char* name, Formula formula, const Operand& left, const Operand& right) {
  Binary call(name, left, right);
  return call.op.finish(call.value(formula),
                        [formula, a = Saved(call.a), b = Saved(call.b)](const Tensor& grad) {
                          const Tensor share = where(*a == *b, grad / 2, grad);
                          const bool larger = formula == Formula::maximum;
                          return Gradients{where(larger ? *a < *b : *a > *b, 0, share),
                                           where(larger ? *a > *b : *a < *b, 0, share)};
                        });
}

/// Common exponents have faster formulas.
Tensor power(const Binary& call, const std::optional<Scalar>& exponent) {
  const double n = exponent && is_floating_point(call.dtype) ? exponent->to<double>() : 0;
  const auto of_base = [&](Formula formula) { return compute(formula, {call.a}, call.dtype); };
  if (n == 1) return compute(Formula::mul, {call.a, call.b}, call.dtype);
  if (n == 2) return of_base(Formula::square);
  if (n == 3) return compute(Formula::mul, {of_base(Formula::square), call.a});
  if (n == 0.5) return of_base(Formula::sqrt);
  if (n == -0.5) return of_base(Formula::rsqrt);
  if (n == -1) return of_base(Formula::reciprocal);
  return call.value(Formula::pow);
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) {
  Binary call("add", a, b);
  Tensor sum =
      can_add_deferred(call.a, call.b) ? deferred_sum(call.a, call.b) : call.value(Formula::add);
  sum.raw_data();  // Deferred, it would keep both terms.
  return call.op.finish(std::move(sum), [](const Tensor& grad) { return Gradients{grad, grad}; });
}

Tensor operator-(const Operand& a, const Operand& b) {
  Binary call("sub", a, b);
  STEPGRAD_CHECK(call.dtype != bool_, TypeError, "sub: got two bool tensors; use logical_xor");
  return call.op.finish(call.value(Formula::sub), [db = call.db](const Tensor& grad) {
    return Gradients{grad, db ? -grad : Tensor()};
  });
}

Tensor operator*(const Operand& a, const Operand& b) {
  Binary call("mul", a, b);
  return call.op.finish(
      call.value(Formula::mul),
      [a = saved_if(call.db, call.a), b = saved_if(call.da, call.b)](const Tensor& grad) {
        return Gradients{b->defined() ? grad * *b : Tensor(), a->defined() ? grad * *a : Tensor()};
      });
}

Tensor operator/(const Operand& a, const Operand& b) {
  Binary call("div", a, b);
  call.dtype = real_type(call.dtype);
  return call.op.finish(call.value(Formula::div), [a = saved_if(call.db, call.a),
                                                   b = Saved(call.b)](const Tensor& grad) {
    const Tensor da = grad / *b;
    return Gradients{da, a->defined() ? -(da * (a->to(da.dtype()) / *b)) : Tensor()};
  });
}

Tensor operator-(const Tensor& x) {
  STEPGRAD_CHECK(x.dtype() != bool_, TypeError, "neg: got a bool tensor; use logical_not");
  Op op("neg", {x});
  return op.finish(compute(Formula::neg, {x}), [](const Tensor& grad) { return Gradients{-grad}; });
}

Tensor pow(const Operand& base, const Operand& exponent) {
  Binary call("pow", base, exponent);
  const std::optional<Scalar> n = exponent.number();
  STEPGRAD_CHECK(is_floating_point(call.dtype) || !n || n->to<double>() >= 0, ValueError,
                 "pow: got integers and the exponent {}; convert with to(float32)",
                 n->to<double>());
  return call.op.finish(power(call, n), [n, db = call.db, saved_a = Saved(call.a),
                                         saved_b = Saved(call.b)](const Tensor& grad) {
    const Tensor a = saved_a->to(grad.dtype());
    const Tensor b = saved_b->to(grad.dtype());
    const Tensor slope = b * (n ? pow(a, n->to<double>() - 1) : pow(a, b - 1));
    return Gradients{
        grad * (n && n->to<double>() != 0 ? slope : where(b == 0, 0, slope)),
        db ? grad * where(logical_and(a == 0, b >= 0), 0, pow(a, b) * log(a)) : Tensor()};
  });
}

Tensor maximum(const Operand& a, const Operand& b) {
  return extremum("maximum", Formula::maximum, a, b);
}
Tensor minimum(const Operand& a, const Operand& b) {
  return extremum("minimum", Formula::minimum, a, b);
}

Tensor clamp(const Tensor& x, std::optional<Scalar> min, std::optional<Scalar> max) {
  STEPGRAD_CHECK(min || max, ValueError, "clamp: got no bounds, expected min, max or both");
  const double low = min ? min->to<double>() : -infinity;
  const double high = max ? max->to<double>() : infinity;
  Op op("clamp", {x}, {{"min", low}, {"max", high}});
  // Infinities convert to the limits of int64, in which integers are computed.
  const Tensor lower = min ? Operand(*min).beside(x) : scalar_tensor(low);
  const Tensor upper = max ? Operand(*max).beside(x) : scalar_tensor(high);
  const DType dtype = result_type({x, min ? lower : x, max ? upper : x});
  return op.finish(compute(Formula::clamp, {x, lower, upper}, dtype), [=, x = Saved(x)](
                                                                          const Tensor& grad) {
    const Tensor none = scalar_tensor(std::numeric_limits<double>::quiet_NaN());
    const Tensor inside = compute(Formula::between, {*x, min ? lower : none, max ? upper : none});
    compute_into(inside, Formula::where, {grad, inside, inside}, inside.dtype());
    return Gradients{inside};
  });
}

Tensor clamp(const Tensor& x, const Tensor& min, const Tensor& max) {
  STEPGRAD_CHECK(min.defined() || max.defined(), ValueError,
                 "clamp: got no bounds, expected min, max or both");
  Op op("clamp", {x, min, max});
  for (const Tensor& bound : {min, max}) {
    if (bound.defined()) broadcast_shapes("clamp", x.shape(), bound.shape());
  }
  const Tensor raised = min.defined() ? maximum(x, min) : x;
  return op.finish(max.defined() ? minimum(raised, max) : raised);
}

}  // namespace stepgrad
