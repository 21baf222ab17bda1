#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>

namespace stepgrad {

Tensor operator+(const Tensor& a, const Tensor& b) {
  Op op("add", {a, b});
  const Shape shape = broadcast_shapes("add", a.shape(), b.shape());
  const DType dtype = promote_types(a.dtype(), b.dtype());
  const Tensor left = a.to(dtype).expand(shape);
  const Tensor right = b.to(dtype).expand(shape);
  Tensor sum = empty_like(left);
  visit_dtype(dtype, [&]<class T>() {
    const T* x = left.data<T>();
    const T* y = right.data<T>();
    T* out = sum.mutable_data<T>();
    for_each_run(shape, {sum.strides(), left.strides(), right.strides()}, 3, [&](const Run& run) {
      for (int64_t i = 0; i < run.length; ++i) {
        out[run.offset[0] + i] =
            x[run.offset[1] + i * run.step[1]] + y[run.offset[2] + i * run.step[2]];
      }
    });
  });
  return op.finish(std::move(sum), [](const Tensor& grad) { return Gradients{grad, grad}; });
}

}  // namespace stepgrad
