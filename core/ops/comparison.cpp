#include <atomic>
#include <cmath>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>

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

/// Whether `test` holds for all pairs of elements, converted to T. The tensors broadcast.
template <class T, class Test>
bool all_pairs(const char* op, const Tensor& left, const Tensor& right, Test test) {
  const Shape shape = broadcast_shapes(op, left.shape(), right.shape());
  for (const Tensor& x : {left, right}) InterceptorScope::report_escape("comparing its values", x);
  const Unobserved unobserved;
  const Tensor a = left.to(dtype_of<T>()), b = right.to(dtype_of<T>());
  std::atomic<bool> all_hold = true;
  const auto strides = [&](const Tensor& x) {
    return broadcast_strides(x.shape(), x.strides(), shape);
  };
  for_each_run(
      shape, {strides(a), strides(b)}, 4, [&, x = a.data<T>(), y = b.data<T>()](const Run& run) {
        for (int64_t i = 0; i < run.length; ++i) {
          if (!test(x[run.offset[0] + i * run.step[0]], y[run.offset[1] + i * run.step[1]]))
            return all_hold.store(false, std::memory_order_relaxed);
        }
      });
  return all_hold;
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
  return op.finish(truth("logical_not", Formula::logical_not, {x}));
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
  if (a.shape() != b.shape()) return false;
  const DType dtype = result_type({a, b});
  if (dtype == float32) return all_pairs<float>("equal", a, b, std::equal_to());
  if (dtype == float64) return all_pairs<double>("equal", a, b, std::equal_to());
  return all_pairs<int64_t>("equal", a, b, std::equal_to());
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  const auto close = [=](double x, double y) {
    const double distance = std::abs(x - y);
    return (distance <= atol + rtol * std::abs(y) && std::isfinite(distance)) || x == y ||
           (equal_nan && std::isnan(x) && std::isnan(y));
  };
  if (a.dtype() == float32 && b.dtype() == float32)
    return all_pairs<float>("allclose", a, b, close);
  return all_pairs<double>("allclose", a, b, close);
}

}  // namespace stepgrad
