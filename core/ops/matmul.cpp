#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/matmul.hpp>
#include <stepgrad/core/products/float_gemm.hpp>
#include <stepgrad/core/products/product.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>

namespace stepgrad {
namespace {

Shape with_matrix(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

template <class T>
Matrices<T> as_matrices(T* data, const Tensor& x, const Shape& batch) {
  const int axes = batch.size();
  const Shape shape = with_matrix(batch, x.size(-2), x.size(-1));
  const Shape strides = broadcast_strides(x.shape(), x.strides(), shape);
  Matrices<T> matrices{data, {shape[axes], strides[axes]}, {shape.back(), strides.back()}};
  for (int axis = 0; axis < axes; ++axis) matrices.batches.then(shape[axis], strides[axis]);
  return matrices;
}

/// Both have at least two axes.
Tensor multiply_stacks(const Tensor& a, const Tensor& b) {
  const Shape batch =
      broadcast_shapes("matmul", a.shape().slice(0, a.dim() - 2), b.shape().slice(0, b.dim() - 2));
  Tensor c = empty(with_matrix(batch, a.size(-2), b.size(-1)), a.dtype());
  if (codes_of(a) && codes_of(b)) {  // The int8 kernel takes one pair of matrices at a time.
    const NoGrad no_grad;
    const Tensor left = a.expand(with_matrix(batch, a.size(-2), a.size(-1)));
    const Tensor right = b.expand(with_matrix(batch, b.size(-2), b.size(-1)));
    if (batch.empty()) return linear(left, right.t());
    for (int64_t i = 0; i < batch[0]; ++i) c[i].copy_(multiply_stacks(left[i], right[i]));
    return c;
  }
  visit_floating(a.dtype(), [&]<class T>() {
    gemm(as_matrices(a.data<T>(), a, batch), as_matrices(b.data<T>(), b, batch),
         as_matrices(c.mutable_data<T>(), c, batch));
  });
  return c;
}

Tensor stacked_product(const Tensor& a, const Tensor& b) {
  if (a.dim() == 1) return stacked_product(a.unsqueeze(0), b).squeeze(-2);
  Op op("matmul", {a, b});
  const std::array needed{op.needs_grad(0), op.needs_grad(1)};
  return op.finish(
      multiply_stacks(a, b), [needed, a = Saved(needed[1] ? a : Tensor()),
                              b = Saved(needed[0] ? b : Tensor())](const Tensor& grad) {
        return Gradients{needed[0] ? multiply_stacks(grad, b->transpose(-1, -2)) : Tensor(),
                         needed[1] ? multiply_stacks(a->transpose(-1, -2), grad) : Tensor()};
      });
}

}  // namespace

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  STEPGRAD_CHECK(weight.dim() == 2 && x.dim() >= 1 && x.size(-1) == weight.size(1), ValueError,
                 "linear: got input {} and weight {}, expected [..., in] and [out, in]",
                 to_string(x.shape()), to_string(weight.shape()));
  Op op("linear", {x, weight, bias});
  Shape shape = x.shape();
  const Tensor rows =
      x.dim() == 2 ? x : x.reshape({shape.slice(0, x.dim() - 1).numel(), shape.back()});
  const ConvGeometry geometry("linear", rows.shape(), weight.shape(), {}, false);
  const Tensor y = product("linear", geometry, rows, weight, bias);
  shape.back() = weight.size(0);
  return op.finish(x.dim() == 2 ? y : y.reshape(shape));
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  STEPGRAD_CHECK(a.dim() >= 1 && b.dim() >= 1 && a.size(-1) == b.size(b.dim() == 1 ? 0 : -2),
                 ValueError, "matmul: got shapes {} and {}, expected [..., n, k] and [..., k, m]",
                 to_string(a.shape()), to_string(b.shape()));
  STEPGRAD_CHECK(is_floating_point(a.dtype()) && a.dtype() == b.dtype(), TypeError,
                 "matmul: got {} and {}, expected one float dtype; convert with to()",
                 to_string(a.dtype()), to_string(b.dtype()));
  Op op("matmul", {a, b});
  if (b.dim() == 1) return op.finish(linear(a, b.unsqueeze(0)).squeeze(-1));
  return op.finish(b.dim() == 2 ? linear(a, b.t()) : stacked_product(a, b));
}

}  // namespace stepgrad
