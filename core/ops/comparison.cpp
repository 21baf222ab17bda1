#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

Tensor truth(const char* name, Formula formula, Operands operands) {
  Tensor result = empty_for(name, operands, bool_);
  compute_into(result, formula, operands, result_type(operands));
  return result;
}

Tensor compare(const char* name, Formula formula, const Operand& left, const Operand& right,
               bool mirrored = false) {
  const Tensor a = left.beside(right);
  const Tensor b = right.beside(left);
  Op op(name, {a, b});
  return op.finish(mirrored ? truth(name, formula, {b, a}) : truth(name, formula, {a, b}));
}

void require_mask(const char* op, const Tensor& mask) {
  STEPGRAD_CHECK(mask.dtype() == bool_, TypeError,
                 "{}: got a condition of {}, expected bool; make one with a comparison", op,
                 to_string(mask.dtype()));
}

void report_comparison(const Tensor& a, const Tensor& b) {
  for (const Tensor& x : {a, b}) InterceptorScope::report_escape("comparing its values", x);
}

}  // namespace

Tensor operator==(const Operand& a, const Operand& b) { return compare("eq", Formula::eq, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return compare("ne", Formula::ne, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return compare("lt", Formula::lt, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return compare("le", Formula::le, a, b); }
Tensor operator>(const Operand& a, const Operand& b) {
  return compare("gt", Formula::lt, a, b, true);
}
Tensor operator>=(const Operand& a, const Operand& b) {
  return compare("ge", Formula::le, a, b, true);
}

Tensor logical_and(const Operand& a, const Operand& b) {
  return compare("logical_and", Formula::logical_and, a, b);
}
Tensor logical_or(const Operand& a, const Operand& b) {
  return compare("logical_or", Formula::logical_or, a, b);
}
Tensor logical_xor(const Operand& a, const Operand& b) {
  return compare("logical_xor", Formula::logical_xor, a, b);
}

Tensor logical_not(const Tensor& x) {
  Op op("logical_not", {x});
  return op.finish(x == false);
}

Tensor isnan(const Tensor& x) {
  Op op("isnan", {x});
  return op.finish(truth("isnan", Formula::ne, {x, x}));
}

Tensor isfinite(const Tensor& x) {
  Op op("isfinite", {x});
  return op.finish(truth("isfinite", Formula::isfinite, {x}));
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  require_mask("where", condition);
  const Tensor if_true = a.beside(b);
  const Tensor if_false = b.beside(a);
  Op op("where", {condition, if_true, if_false});
  return op.finish(
      compute(Formula::where, {if_true, if_false, condition}, result_type({if_true, if_false}),
              "where"),
      [mask = Saved(condition), da = op.needs_grad(1), db = op.needs_grad(2)](const Tensor& grad) {
        return Gradients{
            {}, da ? where(*mask, grad, 0) : Tensor(), db ? where(*mask, 0, grad) : Tensor()};
      });
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value) {
  require_mask("masked_fill", mask);
  broadcast_shapes("masked_fill", x.shape(), mask.shape());
  Op op("masked_fill", {x, mask}, {{"value", value.to<double>()}});
  return op.finish(where(mask, scalar_tensor(value, x.dtype()), x));
}

bool equal(const Tensor& a, const Tensor& b) {
  report_comparison(a, b);
  const Unobserved unobserved;
  return a.shape() == b.shape() && all(a == b).item<bool>();
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  broadcast_shapes("allclose", a.shape(), b.shape());
  report_comparison(a, b);
  const Unobserved unobserved;
  const Tensor wanted = b.to(float64);
  const Tensor distance = abs(a.to(float64) - wanted);
  Tensor close =
      logical_or(a == b, logical_and(isfinite(distance), distance <= atol + rtol * abs(wanted)));
  if (equal_nan) close = logical_or(close, logical_and(isnan(a), isnan(b)));
  return all(close).item<bool>();
}

}  // namespace stepgrad
